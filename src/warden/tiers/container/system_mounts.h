/* A container's /dev, /proc and /sys. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <stdint.h>

#define GUEST_AGENT_PATH "/dev/.hutch-agent"

/* In the worker: makes the read-only parts that all its containers share. */
int system_mounts_prepare(struct error *err);
/* In the new container, as its root user: builds the three trees, while the worker makes the root filesystem.
 */
int system_mounts_build(uint64_t memory_limit, const char *boot_id, struct error *err);
/* Moves them into that filesystem, and makes it the root. */
int system_mounts_enter(int root_fd, struct error *err);

/* The mounts that come from outside: where each is in a container, a name for it, and where it is in a
 * worker. */
typedef void external_visitor(const char *path, const char *key, const char *source, void *argument);
void system_mounts_each_external(external_visitor *visit, void *argument);
/* As a tier's `describe_runtime` and `read_agent`. */
int system_mounts_describe(struct buffer *out);
int system_mounts_read_agent(const char *name, struct buffer *out);
/* In a mount namespace made for one restore: makes those sources what they were for the saved container. */
int system_mounts_stand_in(const char *boot_id, const char *agent, struct error *err);
