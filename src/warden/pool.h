/*
 * The copy-on-write pool: btrfs in a file. Every byte of the file is reserved on the host, so a full host
 * cannot damage it. It grows ahead of its use and shrinks after.
 *
 *   sandboxes/ID   a subvolume with a quota: the sandbox's layer
 *   snapshots/ID   a copy of one
 *   images/ID      that snapshot's memory
 *   volumes/ID     a subvolume with a quota
 *   agents/NAME    each agent that saved memory may need
 *   originals/     microVMs that have booted, to be cloned
 *   records/ID     how to find the sandbox's processes
 *   offers/ID      how to find a host folder that no sandbox has yet
 *   shares/ID      the same, once one has
 */
#pragma once

#include "base/buffer.h"
#include "base/config.h"
#include "warden/state_folder.h"

enum shelf {
    SHELF_LAYERS,
    SHELF_SNAPSHOTS,
    SHELF_IMAGES,
    SHELF_VOLUMES,
    SHELF_AGENTS,
    SHELF_ORIGINALS,
    SHELF_RECORDS,
    SHELF_OFFERS,
    SHELF_SHARES,
    SHELF_COUNT
};

struct pool {
    int image_fd;
    int loop_fd;
    int root_fd;
    int shelves[SHELF_COUNT];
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
/* The same, and -ENOSPC too if less than `needed` is free. It first hurries the kernel to free what was
 * deleted. */
int pool_insist_on_room(const struct pool *pool, uint64_t wanted, uint64_t needed, struct error *err);
/* Puts names and quotas on disk, without waiting for anybody's data. */
int pool_commit(const struct pool *pool, struct error *err);
/* Adds the names on that shelf, each followed by a NUL. */
int pool_list(const struct pool *pool, enum shelf shelf, struct buffer *out, struct error *err);
/* Gives the host back what is free well beyond `wanted`. Returns 1 if it has compacted the data for that. */
int pool_shrink(const struct pool *pool, uint64_t wanted, struct error *err);
