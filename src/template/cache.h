/*
 * What builds keep for later ones: images and trees, which are templates with a key; the files after each
 * step, which are hidden snapshots; and each team's downloads and uploads.
 */
#pragma once

#include "sandbox/snapshots.h"

/* Starts deleting what has not been used for build.cache_retention. */
void cache_open(void);

/* Both return a reference or NULL, and count as a use. */
struct sandbox_template *cache_find(const char *key);
struct snapshot *cache_find_step(const char *key);
/* Stores it, in the place of any other with that key. */
int cache_keep(struct sandbox_template *made, const char *key, struct error *err);

struct pruned {
    uint64_t steps, trees;
    uint64_t bytes; /* of trees, downloads and uploads */
};

/* For all teams. What a template, a sandbox or a snapshot needs stays. */
int cache_prune(int64_t unused_ms, struct pruned *ret, struct error *err);
