/* What a sandbox was made with. Only its network, retention, oversight and passage can change. It is stored
 * as JSON. */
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

#define TICKET_SIZE 33

/* What a fleet's node notes of a sandbox that comes, goes or waits. No snapshot or fork inherits it. */
struct passage {
    char ticket[TICKET_SIZE]; /* "" unless it is fenced: see fence.h */
    bool is_departing;
    json_t *parcel;         /* a string, once it is fenced and its parcel is whole. Else NULL */
    int64_t resumes_for_ms; /* not 0: the node has paused it, and owes it that much time */
    int64_t parked_at_ms;   /* or 0 */
    int64_t parked_with_ms; /* the time that it had left then, if it was running: see parking.h */
    json_t *needs;          /* of the memory that it arrived with, or NULL: see cargo.h */
    bool is_doomed;         /* a kill waits for its turn. This is not stored */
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
    json_t *pod;      /* see pod/private.h. NULL in other tiers */
    char fork_of[SANDBOX_ID_SIZE]; /* or "" */
    uint64_t checkpoints;
    uint64_t saved_size; /* only in a snapshot: what it counts as */
    struct retention retention;
    struct passage passage;
    enum on_timeout on_timeout;
    bool auto_resume;
    int64_t timeout_ms;
};

void options_encode(const struct sandbox_options *options, struct buffer *out);
int options_decode(const char *text, struct sandbox_options *ret, struct error *err);
struct sandbox_options options_copy(const struct sandbox_options *options);
void options_free(struct sandbox_options *options);
void passage_clear(struct passage *passage);
