/* The teams' secrets. api seals each value as it comes, and cannot read it again. */
#pragma once

#include "base/list.h"
#include "sandbox/sandbox.h"

#define SECRET_ID_PREFIX "sec_"
#define SECRET_ID_SIZE 32
#define SECRET_NAME_SIZE 129

struct sealed_secret {
    struct list link;
    char id[SECRET_ID_SIZE];
    char team[TEAM_SIZE];
    char name[SECRET_NAME_SIZE];      /* lower case */
    char reference[SECRET_NAME_SIZE]; /* in rules: its name, or a random one */
    json_t *hosts;                    /* an array; empty: anywhere */
    json_t *metadata;
    char *sealed;
    int64_t version;
    int64_t created_at_ms; /* no two have the same, so it orders pages */
    int64_t updated_at_ms;
};

/* What a caller wants a secret to be. `hosts` and `metadata` may be NULL, which keeps them. */
struct secret_change {
    const char *team;
    const char *name; /* or, for one that exists, its id */
    const char *value;
    json_t *hosts;
    json_t *metadata;
    bool is_new;
    bool is_randomized;
};

/* Oldest first. Any may be freed while the caller waits, so no pointer may be kept across that. */
extern struct list vault;

int vault_open(const struct seal_key *public_key, struct error *err);
/* Both ignore case, and return NULL if there is none. */
struct sealed_secret *vault_find(const char *team, const char *id_or_name);
struct sealed_secret *vault_find_reference(const char *team, struct cursor reference);

/* -EEXIST or -ENOENT unless `is_new` is right. */
int vault_put(const struct secret_change *change, char ret_id[SECRET_ID_SIZE], struct error *err);
int vault_delete(const char *team, const char *id_or_name, struct error *err);
int vault_missing(const char *id_or_name, struct error *err);
