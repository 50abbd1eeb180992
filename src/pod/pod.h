/* What runs in a sandbox's pod beside the sandbox, from hutch's own image. See wire/pod.h. */
#pragma once

#include "wire/pod.h"

#define PORTER_KEY_FILE POD_KEYS "/porter"

/* Places the agent, captures the pod's traffic, and makes the porter's key. */
int pod_prepare(struct error *err);
/* Returns only if it fails, or the agent has gone. */
int porter_run(struct error *err);

/* The pod's IPv4 address, in host order. */
int pod_find_address(uint32_t *ret, struct error *err);
/* With nftables: redirects as capture_redirect() does, and lets nothing else out but the porter's replies. */
int tables_install(struct error *err);
