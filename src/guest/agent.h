/* The guest agent: PID 1 of every sandbox. It holds no secret and decides nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What an agent with a kernel of its own does besides. A container's leaves it all empty. */
extern struct duties {
    void (*step)(void);
    bool is_held; /* it takes no request meanwhile */
    bool lacks_attributes;
    bool invents_inode_numbers; /* anew for each mount */
    int to_host_fd;
    int commands_cgroup_fd;
    uint64_t (*count_memory_kills)(void);
    const struct operation *report;
} duties;

/* Returns only if it cannot start. */
int agent_run(void);
