/*
 * A sandbox's body is what the warden knows of it: a layer and its processes, under an id of their own. That
 * starts as the sandbox's. A rollback gives the sandbox another body, so one write to the database makes the
 * swap. All here is for whoever holds the sandbox's turn.
 */
#pragma once

#include "sandbox/snapshots.h"
#include "sandbox/warden_client.h"

/* With its limits, template, volumes and shares. */
struct warden_request body_request(const struct sandbox *sandbox, const char *body,
                                   enum warden_operation operation);
/* These three fail as warden_failed() says. */
int body_copy(const char *body, const char *snapshot_id, struct error *err);
/* Starts processes on its layer: fresh ones, or with `memory_id` that snapshot's. `call` then has the
 * channel. */
int body_start(const struct sandbox *sandbox, const char *body, const char *memory_id,
               struct warden_call *call, struct error *err);
int body_connect(struct sandbox *sandbox, struct warden_call *call, enum channel_past past,
                 struct error *err);
/* Before its processes are ended: a machine has writes that the host has not seen. It is frozen afterwards.
 */
void body_flush(const struct sandbox *sandbox);
/* Sends a request that starts a body, and waits for its answer. */
int body_await_start(struct warden_call *call, const struct warden_request *request, struct error *err);
void body_disconnect(struct sandbox *sandbox);
/* A failure is logged. The next start finds what is left. */
void body_destroy(const char *body);

/* The warden's errno is about root's files, and would mislead our caller's caller. Returns what it becomes.
 */
int warden_failed(struct error *err);
int sandbox_not_found(const struct sandbox *sandbox, struct error *err);

/* Stores that state and deadline, with its body and its hibernation as they are. */
int sandbox_store(const struct sandbox *sandbox, enum sandbox_state state, int64_t end_at_ms,
                  struct error *err);
/* Stores, and makes it so. */
int sandbox_run_for(struct sandbox *sandbox, int64_t timeout_ms, struct error *err);
void sandbox_drop_hibernation(struct sandbox *sandbox);

/* In lifecycle.c. `reason` is for the audit trail, and NULL for one that it has never heard of. */
int sandbox_destroy(struct sandbox *sandbox, const char *reason, struct error *err);
/* It is gone afterwards, and its body is the caller's. */
int sandbox_shed(struct sandbox *sandbox, struct error *err);
void sandbox_on_channel_lost(void *sandbox, const char *why);
/* In pause.c. */
int sandbox_pause_now(struct sandbox *sandbox, bool keep_memory, struct error *err);
int sandbox_resume_now(struct sandbox *sandbox, int64_t timeout_ms, bool from_disk, struct error *err);
int sandbox_hibernate(struct sandbox *sandbox, struct error *err);
/* In timers.c. After each change of state: accounts for the last, and sets its timer for what is due next. */
void sandbox_plan(struct sandbox *sandbox);
/* In travel.c. Gives a snapshot that is not kept yet. `flags` are the warden's. */
int sandbox_save(struct sandbox *sandbox, unsigned flags, struct snapshot **ret, struct error *err);
int sandbox_save_as(struct sandbox *sandbox, const char *snapshot_id, unsigned flags,
                    uint64_t *ret_generation, struct error *err);
void sandbox_drop_checkpoints(const struct sandbox *sandbox, size_t kept);
