/*
 * The copy-on-write pool: btrfs in a file. Every byte of the file is reserved on the host, so a full host
 * cannot damage it. It grows ahead of its use and shrinks after.
 *
 *   sandboxes/ID   a subvolume with a quota: the sandbox's layer
 *   records/ID     how to find the sandbox's processes
 */
#pragma once

#include "base/config.h"
#include "warden/state_folder.h"

struct pool {
    int image_fd;
    int loop_fd;
    int root_fd;
    int layers_fd;
    int records_fd;
    int quotas_fd; /* in sysfs */
    uint64_t headroom;
    uint64_t max_size;
};

/* Makes it if need be, and mounts it in the caller's mount namespace, which must be private. */
int pool_open(const struct state_folder *state, const struct config *config, struct pool *ret,
              struct error *err);
uint64_t pool_free_space(const struct pool *pool);
/* Grows it, as far as the host allows, if less than `wanted` is free. -ENOSPC only if next to nothing is
 * left. */
int pool_make_room(const struct pool *pool, uint64_t wanted, struct error *err);
/* For a full pool: hurries the kernel to free what was deleted, for a few seconds at most. */
void pool_await_deleted(const struct pool *pool);
/* Gives the host back what is free well beyond `wanted`. It may have to move data. */
int pool_shrink(const struct pool *pool, uint64_t wanted, struct error *err);
