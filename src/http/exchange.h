/* One request to our server, and its reply. */
#pragma once

#include "base/json.h"
#include "base/socket.h"
#include "http/reader.h"
#include "http/writer.h"

#define HTTP_JSON_SIZE_MAX MIB

struct http_exchange;

struct http_connection {
    struct socket *socket;
    struct stream *stream; /* the socket's own, or TLS over it */
    struct http_reader reader;
    bool is_tls;
    bool has_certificate; /* the client has shown one that the server trusts */
    bool is_loopback;
    void (*refuse_malformed)(struct http_exchange *x, const struct error *err); /* NULL: a plain 400 */
};

struct http_exchange {
    struct http_connection *connection;
    struct http_head request;
    struct cursor path; /* both still percent-encoded */
    struct cursor query;
    bool awaits_continue;
    size_t held_size; /* see http_request_hold() */

    struct buffer reply_fields;
    struct http_writer reply; /* after http_reply_start(). Left unfinished, it cuts the connection */
    int status;               /* 0 until a reply has started */
    const char *reason;       /* NULL: the usual words for the status */
    bool must_close;
    bool ends_with_close;                 /* a reply of unknown length, in place of chunks */
    void (*before_reply)(void *argument); /* may wait */
    void *argument;
};

/* As http_read_body(), but answers "Expect: 100-continue" and gives up on a client that has gone silent. */
int http_request_read(struct http_exchange *x, struct cursor *ret, struct error *err);
/* Counts that much of the body as in memory until its handler returns. -ENOBUFS if all hold too much. */
int http_request_hold(struct http_exchange *x, size_t size, struct error *err);
void http_request_release(struct http_exchange *x);
/* -EMSGSIZE beyond `limit`. */
int http_request_read_all(struct http_exchange *x, size_t limit, struct buffer *out, struct error *err);
/* For long replies: the calling fiber is cancelled if the client goes away. */
void http_cancel_on_hangup(struct http_exchange *x);

void http_reply_add_header(struct http_exchange *x, const char *name, const char *value);
/* `content_type` may be NULL, and `length` HTTP_LENGTH_UNKNOWN. Go on with http_write(&x->reply, ...). */
void http_reply_start(struct http_exchange *x, int status, const char *content_type, int64_t length);
int http_reply(struct http_exchange *x, int status, const char *content_type, struct cursor body);
int http_reply_empty(struct http_exchange *x, int status);
/* Takes the reference. */
int http_reply_json(struct http_exchange *x, int status, json_t *value);
/* {"code": status, "message": message} */
int http_reply_error(struct http_exchange *x, int status, const char *message);
