/*
 * A container's first process, from the clone until it executes the agent. It works beside the worker, which
 * sends it two messages: one byte once its uids are mapped, and one with the root mount and the cgroups'
 * `tasks` files. A third has what is attached, if anything. It sends an empty struct error once it has its
 * network, and then one that tells of a failure, or it closes the socket as it executes.
 */
#pragma once

#include "base/buffer.h"
#include "warden/tier.h"
#include <sched.h>

struct init_orders {
    int worker_fd;
    int from_host_fd;
    int to_host_fd;
    const struct launch *launch;
    const char *boot_id;
    const struct buffer *filter;
    const cpu_set_t *processors;
};

__attribute__((noreturn)) void init_run(const struct init_orders *orders);
