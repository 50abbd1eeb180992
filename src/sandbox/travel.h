/* Saving a sandbox's state, and going back to one. These take the sandbox's turn, as those of lifecycle.h do.
 */
#pragma once

#include "sandbox/snapshots.h"

/* Gives one that is not kept: it goes with its last reference, unless snapshot_keep() follows. */
int sandbox_snapshot(struct sandbox *sandbox, bool with_memory, bool is_to_last, struct snapshot **ret,
                     struct error *err);
/* Whether a sandbox with these options can have that snapshot's memory. */
int check_memory_fits(const struct snapshot *snapshot, const struct sandbox_options *options,
                      enum isolation isolation, struct error *err);
int check_files_fit(const struct snapshot *snapshot, enum isolation isolation, uint64_t disk,
                    struct error *err);
/* On failure it is as it was. */
int sandbox_roll_back(struct sandbox *sandbox, struct snapshot *snapshot, bool with_memory,
                      struct error *err);

/* Before a command. Does nothing unless it has hutch.checkpoints, and its files have changed. */
int sandbox_checkpoint(struct sandbox *sandbox, struct error *err);
/* With its turn held. A reference to its newest checkpoint if nothing has changed since, or else NULL. */
struct snapshot *sandbox_current_checkpoint(struct sandbox *sandbox);
/* With its turn held. Puts its files as they are now in the place of that one. */
void sandbox_retake_checkpoint(struct sandbox *sandbox, struct snapshot *checkpoint);
/* Returns how many checkpoints are left, or -errno: -EALREADY if there is nothing to undo. */
int sandbox_undo(struct sandbox *sandbox, struct error *err);
