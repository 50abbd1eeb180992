/* A connection to one server, for requests one after another. */
#pragma once

#include "base/address.h"
#include "http/reader.h"
#include "http/tls.h"
#include "http/writer.h"

struct http_client {
    struct address server;
    struct tls_context *tls;
    /* Optional. Makes each connection, with any TLS, in place of the system's resolver and roots. */
    int (*dial)(struct http_client *client, struct stream **ret, struct error *err);
    struct stream *stream;
    struct http_reader reader; /* http_read_body() on it gives the reply's body */
    struct http_writer writer; /* http_write() and http_write_last() on it send the request's body */
    struct http_head reply;
    bool asks_for_head;
};

/* Connects at the first request. */
void http_client_init(struct http_client *client, const struct address *server);
void http_client_free(struct http_client *client);

/*
 * Starts a request, on the last connection if that can carry another. `fields` holds what http_write_field()
 * wrote, and `length` may be HTTP_LENGTH_UNKNOWN. Nothing is sent before the first write.
 */
int http_client_begin(struct http_client *client, const char *method, const char *target,
                      struct cursor fields, int64_t length, struct error *err);
/* Fills client->reply. */
int http_client_read_reply(struct http_client *client, struct error *err);
int http_client_read_all(struct http_client *client, size_t limit, struct buffer *out, struct error *err);
