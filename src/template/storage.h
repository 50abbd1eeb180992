/* A team's quota of storage: for its snapshots and templates, by their sizes. */
#pragma once

#include "sandbox/snapshots.h"

uint64_t storage_used(const char *team);
/* The part of that which no other node of a fleet counts. */
uint64_t storage_of_snapshots(const char *team);
/* Both give -EUSERS with the cure. A snapshot is given its size, and need not make room for one that it
 * replaces. */
int storage_admit_snapshot(struct snapshot *snapshot, const struct sandbox *source, struct error *err);
int storage_admit_template(const char *team, const struct sandbox_template *version, struct error *err);
/* Adds to an order for a workshop how large the team's store of uploads and layers may grow. Returns the
 * order. */
json_t *storage_bound_store(const char *team, json_t *order);
