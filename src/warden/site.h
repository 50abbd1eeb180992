/* What the supervisor has set up, and its children inherit. */
#pragma once

#include "base/config.h"
#include "warden/cgroup.h"
#include "warden/pool.h"
#include "warden/state_folder.h"
#include "warden/uid_ranges.h"

struct site {
    const struct config *config;
    struct state_folder state;
    struct cgroups cgroups;
    struct pool pool;
    struct uid_ranges uid_ranges;
    char boot_id[40];
    int host_mounts_fd; /* the mount namespace that the server was started in */
};
