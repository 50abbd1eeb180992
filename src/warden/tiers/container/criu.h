/* Finding and running CRIU. */
#pragma once

#include "base/buffer.h"
#include "warden/cgroup.h"

/* In a worker's root: CRIU's log and the like. It is emptied for each run. */
#define CRIU_SCRATCH "/tmp"

#define CRIU_OWN_PROGRAM "/usr/local/lib/hutch/criu"
#define CRIU_KERNEL_FACTS "/run/criu.kdat"

/* The supervisor fills it, and the workers inherit it. */
extern struct criu {
    char program[PATH_MAX];
    struct buffer kernel_facts; /* from the trial: finding them takes longer than a small dump */
} criu;

/* Takes the first candidate that passes a trial dump. */
int criu_find(const struct config *config, struct error *err);
int criu_install(struct error *err);
/* Takes a mount of the program, and puts it into our own /run. Sets errno. */
int criu_move_program(int tree_fd);
/* Once in each worker that has those. */
int criu_prepare(struct error *err);

struct criu_run {
    const char *action;      /* "dump" or "restore" */
    struct buffer arguments; /* each followed by a NUL */
    uid_t uid;
    struct cgroup frozen;                 /* optional: what a dump saves */
    int kept_fds[3];                      /* it has them from CRIU_FIRST_FD on; -1 ends the list */
    const struct cgroup_entrance *cgroup; /* optional; it gets a cgroup namespace there */
    /* Optional. Runs in the child, which has a mount namespace of its own. */
    int (*set_up)(void *argument, struct error *err);
    void *argument;
    /* Optional. Runs in the worker, once a restore has made its first process and an empty network. */
    int (*on_namespaces)(pid_t pid, struct error *err);
};

#define CRIU_FIRST_FD 3

void criu_run_free(struct criu_run *run);
#define criu_add(run, ...) buffer_printf_string(&((struct criu_run *)(run))->arguments, __VA_ARGS__)
/* Fails with CRIU's own reason: -ENOSPC, or else -ENOTRECOVERABLE. */
int criu_run(struct criu_run *run, struct error *err);
