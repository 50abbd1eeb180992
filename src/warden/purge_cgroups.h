/* A state folder's cgroups, found by their name alone. Its records are in a pool that may be damaged. */
#pragma once

#include "warden/purge.h"

/* Adds the homes and the sandboxes beneath that cgroup. */
void purge_find_cgroups(struct purge *purge, const char *path);
/* Ends every process in them, and removes them. */
int purge_cgroups(const struct purge *purge, struct error *err);
