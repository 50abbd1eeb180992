/* What the warden tells a monitor: the first process of a jail, in which a sandbox's own kernel runs. */
#pragma once

#include "wire/side.h"

/* It has the guest channel where an agent would, and these after it. */
enum {
    MONITOR_FD_REQUESTS = CHANNEL_FD_TO_HOST + 1,
    MONITOR_FD_DOOR, /* the other end of that, kept for any worker to borrow */
    MONITOR_FD_PLAN,
    MONITOR_FD_END
};

/* What it gives the program that runs the kernel, where that takes more than standard input and output. */
enum {
    RUNNER_FD_CHANNEL = 3,
    RUNNER_FD_SIDE,
    RUNNER_FD_CONTROL,
    RUNNER_FD_RAM,
    RUNNER_FD_RAM_ADDRESS,
    RUNNER_FD_DEVICES,
    RUNNER_FD_END
};

/* Paths in a jail. */
#define JAIL_SAVED "/saved"
#define JAIL_RAM_SHIM "/ram-shim.so"
#define JAIL_RUNSC "/runsc"
#define JAIL_RUNSC_STATE "--root=/state"
#define JAIL_RUNSC_ID "sandbox"

/*
 * In a memfd, from the very program that embeds the monitor, so it has no version. Four blobs follow: the
 * runner's arguments, the mounts to take away once it runs, the order's trees, and a seccomp filter.
 */
struct monitor_plan {
    struct order order;
    uint64_t hang_timeout_ms;
    uint64_t ram_size;
    bool is_restore; /* from JAIL_SAVED */
};

/*
 * A request is one of these as a byte, with a socket on which a struct error answers it. Monitors outlive the
 * server that started them, so these numbers never change.
 */
enum monitor_request {
    MONITOR_AWAIT = 1, /* answers once the agent has carried out all orders */
    MONITOR_BEGIN = 2,
    MONITOR_HOLD = 3,
    MONITOR_SAVE = 4, /* holds it too; a second descriptor is the folder to write to */
    MONITOR_WAKE = 5, /* does not wait for the agent */
    MONITOR_EXPLAIN = 6,
    MONITOR_WATCH_EXECS = 7, /* a second descriptor is the socket to tell them on */
};

/* Every request is answered with this and the reason, once the guest has ended. */
#define EGUESTENDED EOWNERDEAD
