/* A subvolume in the pool: a sandbox's layer, a snapshot or a volume. Files in it carry the guest's own uids,
 * unshifted. */
#pragma once

#include "warden/pool.h"

int layer_create(const struct pool *pool, enum shelf shelf, const char *id, struct error *err);
bool layer_exists(const struct pool *pool, enum shelf shelf, const char *id);
/* The copy shares all blocks, has no quota, and is on disk when this returns. */
int layer_copy(const struct pool *pool, enum shelf from, const char *from_id, enum shelf to,
               const char *to_id, struct error *err);
/* The last transaction that changed it, or what it is a copy of. */
int layer_generation(const struct pool *pool, enum shelf shelf, const char *id, uint64_t *ret,
                     struct error *err);
/* `size` is what files may take; 0 lifts the limit. */
int layer_limit(const struct pool *pool, enum shelf shelf, const char *id, uint64_t size, struct error *err);
/* What a layer with that limit may measure. */
uint64_t layer_allowance(uint64_t size);
int layer_measure(const struct pool *pool, enum shelf shelf, const char *id, uint64_t *ret_used,
                  struct error *err);
/* One that does not exist is no error. The kernel frees its blocks in the background. */
int layer_destroy(const struct pool *pool, enum shelf shelf, const char *id, struct error *err);
/* Older kernels keep the quota groups of deleted layers. */
void layers_forget_deleted(const struct pool *pool);
uint64_t layers_largest_limit(const struct pool *pool);
