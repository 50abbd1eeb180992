/* `hutch serve`: the root process that sets everything up and keeps the others running. */
#pragma once

#include "base/config.h"

/* supervisor_run() returns it if our cgroup cannot hold limits. Starting again in one of our own helps. */
#define ECGROUPSHARED EXDEV

/* Returns when told to stop. Sandboxes run on, unless `ephemeral`. */
int supervisor_run(struct config *config, const char *state_dir, bool ephemeral, struct error *err);
