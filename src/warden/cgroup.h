/* Limits, accounting and freezing, on cgroup v1 and v2. Each sandbox is <our own cgroup>/hutch-INSTANCE/ID.
 */
#pragma once

#include "base/buffer.h"
#include "base/config.h"
#include "wire/warden.h"

enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_PIDS,
    CONTROLLER_CPU,
    CONTROLLER_CPUACCT,
    CONTROLLER_FREEZER,
    CONTROLLER_COUNT
};

#define CGROUP_PATH_SIZE 512

/* Where a server puts its sandboxes. One that is restarted from elsewhere has another, so each sandbox
 * records its own. */
struct cgroup_home {
    bool is_v2;
    char paths[CONTROLLER_COUNT]
              [CGROUP_PATH_SIZE]; /* from the host's root, without the first slash; some are equal */
};

struct cgroups {
    int host_root_fd;
    struct cgroup_home home;
    unsigned host_cpus;
};

/* How a new process gets in without the kernel's slow path for moving another. */
struct cgroup_entrance {
    int clone_into_fd;               /* v2: for CLONE_INTO_CGROUP; else -1 */
    int tasks_fds[CONTROLLER_COUNT]; /* v1: it writes 0 to each */
    size_t tasks_count;
};

/* Finds where we would go, and changes nothing. */
int cgroup_home_find(const struct config *config, const char *instance, struct cgroup_home *ret,
                     struct error *err);
/* -EBUSY if, on v2, our own cgroup is shared with other processes and so cannot have children with limits. */
int cgroups_open(const struct config *config, const char *instance, struct cgroups *ret, struct error *err);
/* Removes the empty ones, the home itself included if `home_too`. */
void cgroups_sweep(const struct cgroups *cgroups, bool home_too);

/* Whether an earlier controller has the same folder. */
bool cgroup_home_repeats(const struct cgroup_home *home, enum controller controller);

/* One sandbox's. */
struct cgroup {
    int host_root_fd;
    const struct cgroup_home *home;
    const char *id;
};

int cgroup_create(const struct cgroups *cgroups, const char *id, const struct limits *limits,
                  struct cgroup_entrance *ret, struct error *err);
int cgroup_lower_limits(const struct cgroups *cgroups, const char *id, const struct limits *limits,
                        struct error *err);
/* On v1, moves the caller. Returns 0 or -errno. */
int cgroup_enter(const struct cgroup_entrance *entrance);
void cgroup_entrance_close(struct cgroup_entrance *entrance);
int cgroup_set_frozen(struct cgroup cgroup, bool frozen, struct error *err);
bool cgroup_is_frozen(struct cgroup cgroup);
/* Gives a string to free(). */
char *cgroup_freezer_path(struct cgroup cgroup);
/* One pid a line. */
void cgroup_list_processes(struct cgroup cgroup, struct buffer *out);
/* For processes that have no first one to take them along. */
void cgroup_kill_all(struct cgroup cgroup);
/* Fills all but `disk`. */
int cgroup_measure(struct cgroup cgroup, struct usage *ret, struct error *err);
/* One that does not exist is no error. */
int cgroup_remove(struct cgroup cgroup, struct error *err);
