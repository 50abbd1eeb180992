/* Pausing sandboxes on a fleet's node that is drained or stopped, and waking those that were running. */
#pragma once

#include "sandbox/sandbox.h"

/* Pauses and hibernates it as far as it can be, and sets its passage's `parked_at_ms`. */
int sandbox_park(struct sandbox *sandbox, const char *reason, struct error *err);
/* The time that it had left when it was parked. 0 unless it was running then, and has lain still since. */
int64_t sandbox_parked_time(const struct sandbox *sandbox);
/* Resumes all that have such time. */
void sandboxes_unpark(void);

/* The node is about to lose all processes. From now on, none starts. */
void sandboxes_park_all(void);
/* -EINPROGRESS once that has begun. */
int check_node_is_staying(struct error *err);
/* At the start: resumes those that the node itself has paused. */
void sandboxes_pay_owed_time(void);

/* The rest is for whoever has its turn. If it runs, this notes in its passage the time that it has left. */
void sandbox_owe_time(struct sandbox *sandbox);
/* Its user wants it paused, so the end of the drain is not to resume it. */
int sandbox_stay_paused(struct sandbox *sandbox, struct error *err);
/* On failure, its memory may be only frozen. */
int sandbox_put_to_rest(struct sandbox *sandbox, const char *why, struct error *err);
/* If that fails it stays paused, and its log says why. */
void sandbox_pay_owed_time(struct sandbox *sandbox);

/* How many saves, restores or transfers may be under way, so that workers are left for all else. */
unsigned heavy_work_at_once(void);
