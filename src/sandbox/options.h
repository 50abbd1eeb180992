/* What a sandbox was made with. Only its network, retention and oversight can change. It is stored as JSON.
 */
#pragma once

#include "base/config.h"
#include "base/json.h"
#include "wire/warden.h"

#define KEY_ID_SIZE 17

enum on_timeout {
    ON_TIMEOUT_KILL,
    ON_TIMEOUT_FREEZE,
    ON_TIMEOUT_STOP
};

struct retention {
    int64_t seconds;  /* 0: for ever */
    int64_t since_ms; /* it counts from the pause, or from this if that is later */
};

struct sandbox_options {
    struct limits limits;
    struct traffic_limits traffic;
    json_t *metadata;              /* strings */
    json_t *envs;                  /* strings */
    json_t *network;               /* as E2B's API has it, checked, and with any password sealed */
    json_t *allow_internet_access; /* as given: a boolean or null */
    json_t *volumes;               /* each with an id, a name and a path */
    json_t *shares;                /* see shares.h */
    json_t *origin;                /* the name of the snapshot that it was made from, or null */
    char key[KEY_ID_SIZE];         /* the id of the API key that made it, or "" */
    json_t *decided;  /* lasting approvals and denials, by the digests of what they are for. May be NULL */
    json_t *tripwire; /* what has frozen it, until it is released. May be NULL */
    char fork_of[SANDBOX_ID_SIZE]; /* or "" */
    uint64_t checkpoints;
    uint64_t saved_size; /* only in a snapshot: what it counts as */
    struct retention retention;
    enum on_timeout on_timeout;
    bool auto_resume;
    int64_t timeout_ms;
};

void options_encode(const struct sandbox_options *options, struct buffer *out);
int options_decode(const char *text, struct sandbox_options *ret, struct error *err);
struct sandbox_options options_copy(const struct sandbox_options *options);
void options_free(struct sandbox_options *options);
