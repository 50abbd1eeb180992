/* A client's request at a gateway. */
#pragma once

#include "base/config.h"
#include "cluster/gathering.h"
#include "http/aim.h"
#include "http/url.h"

/* Why a node's reply was not passed on. */
enum setback {
    SETBACK_UNREACHED = 1, /* nothing was sent */
    SETBACK_BROKEN = 2,    /* it may have been carried out */
    SETBACK_MOVING = 4,
    SETBACK_UNKNOWN = 8,  /* the node has no such sandbox */
    SETBACK_AWAY = 16,    /* 503 */
    SETBACK_NO_ROOM = 32, /* 429 of the host's, 500 or 507 */
    SETBACK_NOT_FOUND = 64,
};

struct call {
    struct http_exchange *http;
    const struct config *config;
    uint16_t port;
    struct buffer id, name, item; /* from its path or its headers */
    struct query query;           /* on the control plane */
    struct buffer fields;         /* those that nodes get */
    struct buffer body;
    size_t own_fields_size; /* 0, or what merge_gather() has found there */
    bool is_repeatable;     /* that is its whole body */
    bool may_take_long;     /* so it must not keep its team's other calls waiting */
    char team[32];          /* see call_find_team() */

    enum setback setback; /* of the last try */
    int refusal_status;
    /* Optional. Runs between a node's success and the reply. */
    void (*before_success)(struct call *call, struct node *node);
    void *argument;
};

void call_free(struct call *call);
/* Reads a body of up to that size, so that it can be sent again. */
int call_read_body(struct call *call, size_t limit, struct error *err);
/* A field of that body, or "". To free(). */
char *call_body_text(const struct call *call, const char *field);
/* The key or session that it has come with, or "". */
const char *call_secret(const struct call *call);
/* Sets `team`, which stays empty if the key is no good. It admits nobody: nodes do that. */
int call_find_team(struct call *call, struct error *err);
/* The call itself, for a node that is to answer it as a whole. */
struct question call_question(const struct call *call);

/*
 * Passes it on, and the reply back. Of the replies in `unwanted`, none is passed back if the call can be
 * repeated. On failure `setback` says why, unless the client has gone or has part of a reply.
 */
int call_relay(struct call *call, struct node *node, unsigned unwanted, struct error *err);
/* To the first of them that can be reached and gives none of those replies, or else the last. */
int call_relay_to_first(struct call *call, const struct choice *choice, unsigned unwanted, struct error *err);
/* To the team's own node, or the next if that is away. */
int call_relay_home(struct call *call, struct error *err);

int call_reply_with(struct call *call, const struct answer *answer);
/* Takes the reference. */
int call_reply_json(struct call *call, json_t *value);
void call_allow_origin(struct call *call);
/* -EHOSTUNREACH, with what is known of why. */
int node_is_away(const struct node *node, const char *what, const char *name, struct error *err);
int fleet_has_no_node(struct error *err);
