/*
 * Trees in the fleet's registry. Each is one parcel, and a Record by the tree's id says which, and when a
 * build or a move last used it. Every change of that Record is a compare-and-swap, so a tree that one node is
 * about to use cannot be deleted by another.
 */
#pragma once

#include "sandbox/template.h"

/* For a node, before any other call here. */
void tree_parcels_open(void);

/* The same on every node: its id, or for base one that stands for its digest. */
const char *tree_fleet_id(const struct sandbox_template *tree);
const char *base_fleet_id(void);

/* Pushes it unless the registry has it. */
int tree_publish(struct sandbox_template *tree, struct error *err);
/* Counts as a use. Fails if it has not been published, or is gone. */
int tree_reserve(const struct sandbox_template *tree, struct error *err);
/* Makes its folder, fills it and stores it, once the trees below are here. A failure leaves nothing. */
int tree_pull(struct sandbox_template *tree, struct error *err);

/* `needed` has fleet ids as its keys. What has been used in the last minutes stays, whatever `unused_ms` is.
 */
int trees_withdraw_unused(const json_t *needed, int64_t unused_ms, struct error *err);
