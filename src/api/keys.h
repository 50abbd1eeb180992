/* API keys. Each is of one team, and only its digest is kept. The server's own, in the state folder, is the
 * operator's. */
#pragma once

#include "base/json.h"
#include "base/list.h"
#include "sandbox/options.h"
#include "wire/warden.h"

#define KEY_DIGEST_SIZE 65

enum permission {
    MAY_RUN = 1,
    MAY_APPROVE = 2,
    MAY_AUDIT = 4,
    MAY_ADMINISTER = 8, /* its team's keys, and with that all of the above */
    MAY_OPERATE = 16,   /* all teams, and what they share. No stored key has it */
};

/* Never freed, so that what it did can be named after its end. */
struct api_key {
    struct list link, in_bucket;
    char id[KEY_ID_SIZE];
    char team[TEAM_SIZE];
    char digest[KEY_DIGEST_SIZE];
    char *name;
    unsigned permissions;
    int64_t created_at_ms;
    int64_t expires_at_ms, revoked_at_ms; /* 0: never */
};

/* The stored ones, oldest first. */
extern struct list api_keys;

int keys_open(const char *operators_key, struct error *err);
/* Also one that has expired or been revoked. NULL if it is no key. */
const struct api_key *key_by_secret(struct cursor secret);
const struct api_key *key_by_digest(const char *digest);
bool key_is_active(const struct api_key *key);
bool key_permits(const struct api_key *key, enum permission permission);

/* `wanted` gives the team, name, permissions and expiry. */
int key_make(const struct api_key *wanted, char ret_secret[API_KEY_SIZE], const struct api_key **ret,
             struct error *err);
int key_revoke(struct api_key *key, struct error *err);

/* As clients name them: the scopes. */
json_t *permissions_encode(unsigned permissions);
int permissions_decode(const json_t *names, unsigned *ret, struct error *err);
const char *permission_name(enum permission permission);
