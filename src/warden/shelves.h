/* Snapshots and volumes in the pool. Ids have been checked by now. */
#pragma once

#include "warden/tier.h"

/*
 * Saves the layer, and with WARDEN_WITH_MEMORY the processes, of a sandbox or of another snapshot. The
 * sandbox is left as it was. On failure nothing of the snapshot is left.
 */
int snapshot_take(const struct site *site, const struct launch *source, const char *snapshot_id,
                  unsigned flags, uint64_t *ret_generation, struct error *err);
int snapshot_copy_to_layer(const struct site *site, const char *snapshot_id, const char *id,
                           struct error *err);
int snapshot_delete(const struct site *site, const char *snapshot_id, struct error *err);
/* Gives a string to free(): where its memory is, in a worker's root. */
char *snapshot_memory_folder(const char *snapshot_id);

int volume_create(const struct site *site, const char *id, uint64_t size, struct error *err);
