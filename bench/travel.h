/* Pausing, saving and copying sandboxes, through the control plane. */
#pragma once

#include "sandbox.h"

/* A zeroed one does not exist. */
struct snapshot {
    struct client *client; /* must outlive it */
    char id[128];
};

#define _auto_snapshot_ _auto_(snapshot_discard)

int sandbox_pause(const struct sandbox *sandbox, struct error *err);
/* Fails unless it was paused. */
int sandbox_resume(const struct sandbox *sandbox, struct error *err);

int snapshot_take(const struct sandbox *sandbox, bool with_memory, struct snapshot *ret, struct error *err);
/* Deletes it if it exists, and only warns of a failure. */
void snapshot_discard(struct snapshot *snapshot);
int sandbox_roll_back(const struct sandbox *sandbox, const struct snapshot *snapshot, struct error *err);

/* Fills an empty fleet, and fails unless it gets `count` copies. Those that were made stay in it. */
int sandbox_fork(const struct sandbox *sandbox, size_t count, bool with_memory, struct fleet *copies,
                 struct error *err);
/* How often its log says that its memory was dumped. */
int sandbox_count_dumps(const struct sandbox *sandbox, size_t *ret, struct error *err);
