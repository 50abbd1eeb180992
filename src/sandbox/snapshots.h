/* The snapshots that exist, checkpoints included. */
#pragma once

#include "sandbox/sandbox.h"

#define SNAPSHOT_NAME_SIZE 200
#define DEFAULT_TAG "default"

struct snapshot {
    struct list link;    /* empty unless it is kept */
    unsigned references; /* its files go with the last */

    char id[SANDBOX_ID_SIZE]; /* empty if it turned out to need no files */
    char team[TEAM_SIZE];
    char name[SNAPSHOT_NAME_SIZE]; /* NAME:TAG, or empty */
    char sandbox_id[SANDBOX_ID_SIZE];
    char body[SANDBOX_ID_SIZE];
    struct sandbox_template *from;
    enum isolation isolation;
    struct sandbox_options options; /* its source's */
    bool is_checkpoint;
    bool has_memory;
    uint64_t generation;
    int64_t created_at_ms; /* no two have the same, so it orders pages */
};

#define _auto_snapshot_ _auto_(snapshot_unref)

/* Those that are kept, oldest first. */
extern struct list snapshots;

int snapshots_open(struct error *err);
/* With a fresh id. It is not kept yet, and has no files. */
struct snapshot *snapshot_new(const struct sandbox *source);
struct snapshot *snapshot_ref(struct snapshot *snapshot);
void snapshot_unref(struct snapshot **snapshot);

/* Stores and lists it, in the place of any of the same name. */
int snapshot_keep(struct snapshot *snapshot, struct error *err);
/* These three are for those of HIDDEN_TEAM, which snapshot_find() finds by their keys. */
int snapshot_keep_hidden(struct snapshot *snapshot, const char *cache_key, struct error *err);
/* Its age counts from now. */
int snapshot_renew(struct snapshot *snapshot, struct error *err);
/* Returns how many. */
size_t snapshots_forget_hidden(bool (*is_unwanted)(const struct snapshot *snapshot, void *argument),
                               void *argument);
/* Whoever holds a reference can go on using it. */
int snapshot_forget(struct snapshot *snapshot, struct error *err);
/* Has the warden delete files that no struct snapshot stands for, and does not wait. */
void snapshot_discard_files(const char *id);

/* Takes "NAME[:TAG]" in any case. Returns false if it cannot name one. */
bool snapshot_name_parse(const char *team, const char *text, char ret[SNAPSHOT_NAME_SIZE]);
/* By "[TEAM/]NAME[:TAG]" or "ID[:default]". Returns a reference, or NULL. Checkpoints are not found. */
struct snapshot *snapshot_find(const char *team, const char *text);
size_t snapshots_of_team(const char *team);
/* As clients name it. Returns a reference. */
json_t *snapshot_public_id(const struct snapshot *snapshot);
