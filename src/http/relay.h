/* Passes one request on to another server and its reply back. Every head is parsed and written anew. */
#pragma once

#include "http/exchange.h"

struct http_relay {
    struct stream *upstream;
    /* Optional: a reader on `upstream`. With it the connection is kept for as long as the client's is. */
    struct http_reader *kept_reader;
    bool *ret_is_reusable;     /* optional, with that: is set if it can carry a request of any client */
    bool roomy;                /* large buffers are worth their memory */
    bool keeps_ending;         /* in TLS, a body that ends with its connection is passed on as one */
    const char *target_prefix; /* optional: "http://HOST", for a proxy */
    const char *host;
    /* The request's headers to pass on, in the form of http_head.fields. Hop-by-hop ones are dropped here. */
    struct cursor fields;
    /* More of them, which nothing that the client says can drop. */
    struct cursor own_fields;
    struct cursor body_start; /* what the caller has already read of the request's body */
    /* Optional. Sees each further piece of that body, and returns false to give the request up. */
    bool (*may_send)(struct cursor piece, void *argument);
    /* Optional. Returns false to have the relay end with -EAGAIN, with no reply begun. It may wait. */
    bool (*wants_reply)(const struct http_head *head, void *argument);
    /* Optional. May overwrite the reply's head in place. */
    void (*edit_reply_head)(struct http_head *head, void *argument);
    /* Optional. Gives what to send for a piece of the reply's body, and for an empty one at its end. */
    struct cursor (*edit_reply_body)(struct cursor piece, void *argument);
    /* Optional. While it says yes, a pause in the body also brings an empty piece. */
    bool (*holds_reply_bytes)(void *argument);
    /* Optional. Moves up to that much of a long body from socket to socket. Returns how much, or -errno. */
    int64_t (*splice_reply_body)(int64_t most, void *argument);
    /* Optional. Returns false for a header of the reply that the client must not get. */
    bool (*allow_reply_field)(const struct http_field *field, void *argument);
    void *argument;
};

/* Whether that header of the head is about its own connection, and so is not passed on. */
bool http_is_hop_by_hop(const struct http_head *head, const char *name);

/* An accepted upgrade is relayed both ways until it ends. On failure, x->status tells whether a reply began.
 */
int http_relay(struct http_exchange *x, const struct http_relay *relay, struct error *err);
