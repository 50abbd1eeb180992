/* Passes one request on to another server and its reply back. Every head is parsed and written anew. */
#pragma once

#include "http/exchange.h"

struct http_relay {
    struct stream *upstream;
    const char *host;
    /* The request's headers to pass on, in the form of http_head.fields. Hop-by-hop ones are dropped here. */
    struct cursor fields;
    /* Optional. Returns false for a header of the reply that the client must not get. */
    bool (*allow_reply_field)(const struct http_field *field, void *argument);
    void *argument;
};

/* An accepted upgrade is relayed both ways until it ends. On failure, x->status tells whether a reply began.
 */
int http_relay(struct http_exchange *x, const struct http_relay *relay, struct error *err);
