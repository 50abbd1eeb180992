/*
 * Templates' trees, in the state folder's templates/. Root makes and mounts their folders, and never looks
 * inside: workshops fill and empty them.
 *
 *   ID          the files, or those that differ from the tree below
 *   ID.below    a symlink that names that tree
 *   ID.site     what this host adds in every sandbox
 *   ID.gvisor   what that tier adds
 *   ID.vm       the same files as a microVM takes them
 *   ID.store    a team's downloads and uploads; no tree has that id
 */
#pragma once

#include "warden/site.h"
#include "wire/warden.h"

/* In the supervisor. */
int workshop_equip(const struct site *site, struct error *err);

/* The rest is for workers. `below` may be empty. */
int tree_create(const char *id, const char *below, struct error *err);
int trees_sync(struct error *err);
int tree_delete(const char *id, struct error *err);
int trees_list(struct buffer *out, struct error *err);
/* Makes the folder if need be. Returns its name, to free(), or NULL with errno set. */
char *tree_part(const char *id, enum part part);
/* Adds "FOLDER/ID" for it and each tree below, with colons between them. */
void tree_add_layers(const char *id, const char *folder, struct buffer *out);
