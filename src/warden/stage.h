/*
 * A worker's root: a small tmpfs in a mount namespace of its own. A sandbox starts with a copy of that
 * namespace, so the fewer mounts it holds, the quicker and the less there is to leave behind.
 */
#pragma once

#include "warden/site.h"

#define STAGE_POOL "/pool"
#define STAGE_TEMPLATES "/templates"
#define TIERS_FOLDER "tiers" /* in the state folder: what `doctor --fix` has fetched */
#define STAGE_TIERS "/" TIERS_FOLDER
#define STAGE_HOST_CPUS "/cpus" /* the host's /sys/devices/system/cpu */

/* `host_paths` ends with NULL. Those that exist are at the same place in the stage. */
int stage_enter(const struct site *site, const char *const *host_paths, struct error *err);
/* Makes the working folder the root, and lets go of the old one. Returns 0 or -errno. */
int pivot_here(void);
/* A mount of that file or folder, attached nowhere. Sets errno. */
int mount_of(const char *path, bool is_writable);
