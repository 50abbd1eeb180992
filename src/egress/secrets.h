/* A sandbox's secrets, unsealed, and how they get into its requests. */
#pragma once

#include "egress/masker.h"
#include "egress/rules.h"
#include "http/head.h"
#include "wire/egress.h"

struct secret {
    char *name;
    char *reference;   /* what rules call it */
    char *placeholder; /* its tag; NULL unless the sandbox was given one */
    struct hosts hosts;
    struct buffer value;
};

struct secrets {
    struct secret *items;
    size_t count;
};

/* One that cannot be opened is logged and left out. */
void secrets_read(json_t *sealed, const char *team, const struct seal_key *key, struct secrets *ret);
void secrets_free(struct secrets *secrets);
bool secrets_have_placeholder_for(const struct secrets *secrets, const struct attempt *attempt);

/* The headers of one request, as they go out. Both lists are in the form of http_head.fields. */
struct outgoing {
    struct buffer fields;
    struct buffer own_fields;
    struct buffer used; /* the secrets' names, for the log */
    struct masker masker;
};

void outgoing_free(struct outgoing *outgoing);
/* `rule` may be NULL. Unless `is_verified_tls`, no secret goes in. Fails if a rule's secret cannot be used.
 * `ret` may already hold a mirror's login. */
int outgoing_make(const struct secrets *secrets, json_t *rule, const struct attempt *attempt,
                  bool is_verified_tls, const struct http_head *request, struct outgoing *ret,
                  struct error *err);
