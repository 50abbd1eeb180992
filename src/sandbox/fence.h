/*
 * While a sandbox moves, each of its copies is fenced: it neither runs nor changes, also after a restart,
 * until its ticket is shown. The fence is stored with the options.
 */
#pragma once

#include "sandbox/sandbox.h"

/* The call is to be made again, wherever the sandbox is by then. */
#define ESANDBOXMOVING EREMOTE

bool sandbox_is_fenced(const struct sandbox *sandbox);
/* A copy that has arrived and is not settled. It is in no list, and counts in no quota. */
bool sandbox_is_arriving(const struct sandbox *sandbox);
/* For whoever has its turn and is about to change it: -ENOENT if it has gone, or -ESANDBOXMOVING. */
int check_sandbox_is_here(const struct sandbox *sandbox, struct error *err);

/* Whether its files and processes are on this machine. */
bool sandbox_lies_on_node(const struct sandbox *sandbox);

/* [{"id", "ticket", "departing"}], of those that have a parcel. */
json_t *moves_describe_fenced(void);
/* NULL, or why it cannot move. */
const char *move_obstacle(const struct sandbox *sandbox);
/* This node's, as base/cpu.h has it. */
const char *cpu_description(void);
