/*
 * A session stands for an API key in one browser, and a link is good for one session. Only their digests are
 * kept. Sessions outlive a restart, and links do not.
 */
#pragma once

#include "api/keys.h"

#define SESSION_PREFIX "hutch_session_"
#define PASS_SIZE 80
#define LINK_LIFE_MS 300000

int sessions_open(struct error *err);

/* Only the operator's key can have another `team` than its own. A session ends no later than its `parent`, if
 * any. */
void link_make(const struct api_key *key, const char *team, const char *parent, char ret[PASS_SIZE]);
/* Uses the link up. */
int session_make(const char *link, char ret[PASS_SIZE], int64_t *ret_expires_at_ms, struct error *err);
/* NULL if it has ended. The key may have been revoked since. */
const struct api_key *session_key(const char *session);
int session_end(const char *session, struct error *err);
