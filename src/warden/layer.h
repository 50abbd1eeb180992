/* A sandbox's writable layer: a subvolume in the pool. Files in it carry the guest's own uids, unshifted. */
#pragma once

#include "warden/pool.h"

int layer_create(const struct pool *pool, const char *id, struct error *err);
bool layer_exists(const struct pool *pool, const char *id);
/* `size` is what files may take; 0 lifts the limit. */
int layer_limit(const struct pool *pool, const char *id, uint64_t size, struct error *err);
int layer_measure(const struct pool *pool, const char *id, uint64_t *ret_used, struct error *err);
/* One that does not exist is no error. The kernel frees its blocks in the background. */
int layer_destroy(const struct pool *pool, const char *id, struct error *err);
/* Older kernels keep the quota groups of deleted layers. */
void layers_forget_deleted(const struct pool *pool);
uint64_t layers_largest_limit(const struct pool *pool);
