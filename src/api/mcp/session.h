/*
 * What one client owns. A session is known by a digest of its key, its name and its terms. So another key, or
 * a URL with another policy, never comes upon its sandboxes.
 */
#pragma once

#include "api/keys.h"
#include "api/mcp/setup.h"
#include "base/fiber.h"
#include "wire/sha256.h"

struct session {
    struct list link; /* empty once it has ended */
    unsigned references;
    char digest[SHA256_HEX_SIZE];
    char key[KEY_ID_SIZE];
    char team[TEAM_SIZE];
    char first[SANDBOX_ID_SIZE]; /* the sandbox that it made for calls that name none, or "" */
    json_t *sandboxes;           /* the ids of those that it made: that one, and forks */
    json_t *snapshots;
    size_t running_jobs;
    int64_t keep_ms;
    int64_t used_at_ms, saved_at_ms; /* since 1970 */
    struct lock turn;                /* for what makes or deletes its sandboxes and snapshots */
};

#define _auto_session_ _auto_(session_unref)

extern struct list sessions;
extern struct waiters sessions_changed;

int sessions_load(struct error *err);

/* `id` is an Mcp-Session-Id, or "" if the setup names the session. Returns a reference, or NULL. */
struct session *session_find(const struct api_key *key, const char *id, const struct setup *setup);
int session_find_or_begin(const struct api_key *key, const char *id, const struct setup *setup,
                          struct session **ret, struct error *err);
struct session *session_ref(struct session *session);
void session_unref(struct session **session);

int session_save(struct session *session, struct error *err);
void session_note_use(struct session *session);
/* Takes it out of the list and the database. What it owns is left as it is. */
void session_forget(struct session *session);
/* Drops the ids of sandboxes and snapshots that no longer exist. */
void session_prune(struct session *session);

bool ids_hold(const json_t *ids, const char *id);
