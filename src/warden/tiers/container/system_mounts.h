/* A container's /dev, /proc and /sys. */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define GUEST_AGENT_PATH "/dev/.hutch-agent"

/* In the worker: makes the read-only parts that all its containers share. */
int system_mounts_prepare(struct error *err);
/* In the new container, as its root user: builds the three trees, while the worker makes the root filesystem.
 */
int system_mounts_build(uint64_t memory_limit, struct error *err);
/* Moves them into that filesystem, and makes it the root. */
int system_mounts_enter(int root_fd, struct error *err);
