/*
 * A sandbox's changes of state. They take turns, so racing calls each get a true answer, and each is stored
 * before it is acknowledged. All give -ENOENT for a sandbox that has gone meanwhile, and -ESANDBOXMOVING for
 * a fenced one.
 */
#pragma once

#include "sandbox/snapshots.h"
#include "store/store.h"

/* `origin` and `receipt` may be NULL. */
int sandbox_start(struct sandbox *sandbox, const struct snapshot *origin, const struct receipt_row *receipt,
                  struct error *err);
/* The parts of a start that an arrival shares. The row says that it runs. */
int check_room_for_one_more(struct error *err);
int sandbox_add_row(const struct sandbox *sandbox, const struct receipt_row *receipt, struct error *err);
/* Returns once its processes are gone. */
int sandbox_kill(struct sandbox *sandbox, struct error *err);
/* The same, with the reason that the audit trail is to give. */
int sandbox_kill_for(struct sandbox *sandbox, const char *reason, struct error *err);
/* Waits, without its turn, until it runs. Returns false once its processes are gone. */
bool sandbox_await_channel(struct sandbox *sandbox);
/* -EALREADY if it is paused. */
int sandbox_pause(struct sandbox *sandbox, bool keep_memory, struct error *err);
/*
 * Returns 1 if it was paused, and then has `timeout_ms` to live. Returns 0 if it was running, and then has at
 * least that long. `from_disk` drops the memory of a paused one.
 */
int sandbox_resume(struct sandbox *sandbox, int64_t timeout_ms, bool from_disk, struct error *err);
/* May shorten its life. -EALREADY if it is paused. */
int sandbox_set_timeout(struct sandbox *sandbox, int64_t timeout_ms, bool only_extend, struct error *err);
/* NEVER unless it is paused and has a retention. */
int64_t sandbox_expires_at_ms(const struct sandbox *sandbox);
/* Edits the network or the retention in a copy of the options, without waiting. */
typedef int options_change(struct sandbox_options *options, void *argument, struct error *err);
/* Returns once the change is stored and in force. */
int sandbox_change_options(struct sandbox *sandbox, options_change *change, void *argument,
                           struct error *err);

/* At the start: takes over what the database and the warden both know, and removes the rest. */
int sandboxes_recover(struct error *err);

/* For recover.c: brings a registered sandbox in line with what the warden finds of it. */
int sandbox_adopt(struct sandbox *sandbox, struct error *err);

/* After a change of its quotas. */
void sandboxes_plan_team(const char *team);
