/* The database. Its work is done on one thread, in order, while the calling fiber waits. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define DEFAULT_TEAM "default"

/* Makes or migrates it. */
int store_open(const char *path, struct error *err);
void store_close(void);

struct sandbox_row {
    const char *id;
    const char *team;
    const char *template_id;
    const char *state;
    const char *isolation;
    const char *access_token;
    const char *traffic_token;
    const char *options; /* JSON */
    int64_t started_at_ms;
    int64_t end_at_ms;
    int64_t sent_bytes;
    const char *body;        /* empty: the same as its id */
    const char *hibernation; /* a snapshot of the warden's, or empty */
};

/* The first answer to a create that came with an Idempotency-Key. Kept for a day. */
struct receipt_row {
    const char *key;
    const char *request_digest;
    const char *answer;
};

/* `receipt` may be NULL. */
int store_add_sandbox(const struct sandbox_row *row, const struct receipt_row *receipt, struct error *err);
int store_add_receipt(const char *team, const char *sandbox_id, const struct receipt_row *receipt,
                      struct error *err);
/*
 * Its state, deadline, body and hibernation. All writes outlive a crash of the server; one that is `synced`
 * outlives a power loss too.
 */
int store_update_sandbox(const struct sandbox_row *row, bool synced, struct error *err);
int store_update_options(const char *id, const char *options, struct error *err);

struct sandbox_deletion {
    const char *id;
    bool never_ran; /* its receipt goes too */
    bool synced;
};

/* Its log goes with it. */
int store_delete_sandbox(const struct sandbox_deletion *deletion, struct error *err);
/* The visitors below run on the database's thread, while the caller waits. */
int store_each_sandbox(int (*visit)(const struct sandbox_row *row, void *argument, struct error *err),
                       void *argument, struct error *err);

/* -ENOENT if there is none. */
int store_find_receipt(const char *team, const char *key, struct buffer *ret_digest,
                       struct buffer *ret_answer, struct error *err);

struct event_row {
    int64_t sequence; /* set by the database */
    const char *team;
    const char *sandbox_id;
    int64_t time_ms;
    const char *level;
    const char *action;
    const char *actor;
    const char *message;
};

struct event_query {
    const char *sandbox_id;
    int64_t after_sequence;
    int64_t from_ms; /* both inclusive */
    int64_t until_ms;
    const char *containing; /* NULL: any message */
    int least_level;        /* an enum log_level */
    bool newest_first;
    int64_t limit;
};

#define EVENTS_KEPT_PER_SANDBOX 10000

/* Those of sandboxes that are gone are dropped. */
int store_add_events(const struct event_row *rows, size_t count, struct error *err);
int store_trim_events(const char *sandbox_id, struct error *err);
int store_each_event(const struct event_query *query,
                     void (*visit)(const struct event_row *row, void *argument), void *argument,
                     struct error *err);

struct secret_row {
    const char *id;
    const char *team;
    const char *name;
    const char *reference;
    const char *hosts;    /* JSON */
    const char *metadata; /* JSON */
    const char *sealed;
    int64_t version;
    int64_t created_at_ms;
    int64_t updated_at_ms;
};

int store_put_secret(const struct secret_row *row, struct error *err);
int store_delete_secret(const char *id, struct error *err);
int store_each_secret(void (*visit)(const struct secret_row *row), struct error *err);

/* All equal decisions of one sandbox. */
struct decision_row {
    int64_t id; /* set by the database */
    const char *kind;
    const char *host;
    int64_t port;
    const char *cause; /* empty if it was allowed */
    const char *reason;
    int64_t count;
    int64_t first_ms;
    int64_t last_ms;
};

#define DECISION_LINES_MAX 4096

struct traffic_report {
    const char *team;
    const char *sandbox_id;
    int64_t sent_bytes;
    const struct decision_row *decisions;
    size_t count;
    /* Turns one for which there is no room into one of a few that stand for all the rest. */
    void (*summarise)(struct decision_row *row);
    bool replaces_all; /* for a sandbox that comes back from another node */
};

/* Decisions outlive their sandbox by a day. */
int store_add_traffic(const struct traffic_report *report, struct error *err);
int store_each_decision(const char *team, const char *sandbox_id,
                        void (*visit)(const struct decision_row *row, void *argument), void *argument,
                        struct error *err);

struct snapshot_row {
    const char *id;
    const char *team;
    const char *name;
    const char *sandbox_id;
    const char *body;
    const char *template_id;
    const char *isolation;
    const char *options; /* JSON */
    int64_t is_checkpoint;
    int64_t has_memory;
    int64_t generation;
    int64_t created_at_ms;
};

/* Replaces any of the same name. */
int store_add_snapshot(const struct snapshot_row *row, struct error *err);
/* Brings back none that has been deleted or replaced. */
int store_renew_snapshot(const char *id, int64_t created_at_ms, struct error *err);
int store_delete_snapshot(const char *id, bool synced, struct error *err);
int store_each_snapshot(int (*visit)(const struct snapshot_row *row, struct error *err), struct error *err);

struct volume_row {
    const char *id;
    const char *team;
    const char *name;
    const char *token;
    int64_t size;
};

int store_add_volume(const struct volume_row *row, struct error *err);
int store_delete_volume(const char *id, struct error *err);
int store_each_volume(void (*visit)(const struct volume_row *row), struct error *err);
