/* What a tripwire does to a sandbox, and those that api watches itself: the CPU and quotas. */
#pragma once

#include "sandbox/sandbox.h"

void tripwires_open(void);
/* Takes egress's "trip". It does not wait. */
void tripwires_take_trip(const json_t *message);
/* `before` and `after` are shares of that quota. `sandbox` is the new one that takes it there, or NULL. */
void tripwires_note_quota(const char *team, struct sandbox *sandbox, const char *quota, double before,
                          double after);

/* -EACCES with the cure, if a tripwire has frozen it. */
int check_not_frozen_by_tripwire(const struct sandbox *sandbox, struct error *err);
/* It stays paused. */
int sandbox_release(struct sandbox *sandbox, struct error *err);
