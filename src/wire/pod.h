/*
 * A sandbox of the pod tier. Its pod has three containers: one that prepares, the porter, and the sandbox.
 *
 *   api <== TLS ==> porter <--> agent      twice: for the guest channel, and for the side link
 *    '--> outlet --> egress                the side link ends in a jail on the node
 *
 * A connection to the porter starts with the number of its lane, and replaces the one before it. Porters
 * outlive the server that started them, so these numbers never change.
 */
#pragma once

#include "wire/capture.h"

enum pod_lane {
    POD_LANE_CHANNEL,
    POD_LANE_SIDE,
    POD_LANE_COUNT
};

/* On the pod's own address. The agent has it only on the loopback. */
#define PORTER_PORT CAPTURE_PORT
/* On the loopback, until the agent has connected once for each lane, in their order. */
#define PORTER_AGENT_PORT 49982

/* Volumes. Only the first is mounted in the sandbox's container. */
#define POD_TOOLS "/.hutch"
#define POD_KEYS "/.hutch-keys"
#define POD_AGENT POD_TOOLS "/hutch-agent"

/* In the environment of the other two containers. */
#define POD_ADDRESSES_VARIABLE "HUTCH_POD_ADDRESSES"
#define POD_NODE_KEY_VARIABLE "HUTCH_NODE_PUBLIC_KEY"
