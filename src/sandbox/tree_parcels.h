/*
 * Trees in the fleet's registry. Each is one parcel, which tree_records.h names. If a pull finds that gone or
 * changed, a node that has the tree pushes it anew.
 */
#pragma once

#include "sandbox/template.h"

/* For a node, before any other call here. */
void tree_parcels_open(void);

/* The same on every node: its id, or for base one that stands for its digest. */
const char *tree_fleet_id(const struct sandbox_template *tree);
/* Gives a reference, or NULL. */
struct sandbox_template *template_by_fleet_id(const char *id);

/* Pushes it unless the registry has it. */
int tree_publish(struct sandbox_template *tree, struct error *err);
/* Makes its folder, fills it and stores it, once the trees below are here. A failure leaves nothing. */
int tree_pull(struct sandbox_template *tree, struct error *err);
