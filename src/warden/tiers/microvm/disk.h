/* A microVM's layer: one sparse file, with ext4 in it. Root copies it, and never looks inside. */
#pragma once

#include "warden/tier.h"

#define DISK_FILE "disk"
/* Beside it, in a machine that has come from another node: its template's disk, until it boots anew. */
#define OWN_TEMPLATE_SUFFIX ".template"
#define OWN_TEMPLATE_FILE DISK_FILE OWN_TEMPLATE_SUFFIX

/* With room for the filesystem's own needs. */
uint64_t filesystem_size_for(uint64_t disk_limit);
int disk_format(const char *path, uint64_t disk_limit, struct error *err);
/* Makes the layer from `blank` if it is new, adds the snapshots that are attached, and sets the quota.
 * `blank` is NULL for a restore. */
int disk_ready(const struct site *site, const struct launch *launch, const char *blank, struct error *err);
/* Gives a string to free(). */
char *disk_path(const struct launch *launch);
