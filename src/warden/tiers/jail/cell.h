/* A jail's first process, before it becomes the monitor. */
#pragma once

#include "warden/tiers/jail/jail.h"

#define JAIL_DEVICES "/jail/dev"
#define JAIL_ROOT "/jail/root"

struct cell {
    const struct jail *jail;
    const struct cgroup_entrance *cgroup;
    int worker_fd; /* a byte comes when it may go on, and a struct error goes back if it fails */
    int fds[MONITOR_FD_END];
};

__attribute__((noreturn)) void cell_run(struct cell *cell);
