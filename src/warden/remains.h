/* The layer of a sandbox that has ended, kept until an aide has read it. */
#pragma once

#include "warden/pool.h"
#include "wire/warden.h"

/* Tells by sizes and times alone, and reads nothing that a guest has written. */
enum remains remains_of(const struct pool *pool, const char *id);
/* Only renames it, so unlike a snapshot it costs the pool no commit. */
int remains_shelve(const struct pool *pool, const char *id, const char *snapshot_id, struct error *err);
