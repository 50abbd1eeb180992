/*
 * Requests to this server's own routes, over a pair of sockets. The tools act only through these, so they
 * pass every check, gate and record that an SDK's calls pass.
 */
#pragma once

#include "base/json.h"
#include "http/reader.h"

struct inner_request {
    const char *method;
    const char *target;
    struct cursor fields; /* as http_write_field() wrote them */
    const char *content_type;
    struct cursor body;
};

/* Closing it is a client's hanging up. */
struct inner {
    struct stream *stream;
    struct http_reader reader; /* http_read_body() on it gives the reply's body */
    struct http_head reply;
};

#define _auto_inner_ _auto_(inner_close)

/*
 * `inner` must be zeroed. Returns with the head of a 2xx reply. Any other fails with the server's message:
 * -ENOENT for 404, -EAGAIN for 429, else -EREMOTEIO.
 */
int inner_ask(struct inner *inner, const struct inner_request *request, struct error *err);
/* -EMSGSIZE beyond `limit`. */
int inner_read_all(struct inner *inner, size_t limit, struct buffer *out, struct error *err);
/* An empty body is an empty object. -EMSGSIZE if it is too large to parse. */
int inner_read_json(struct inner *inner, json_t **ret, struct error *err);
/* Hangs up, and waits until the route has finished whatever it had begun. */
void inner_abandon(struct inner *inner);
void inner_close(struct inner *inner);

/*
 * A call to the control plane. The target is `pattern` with `id`, escaped, in the place of "{}". Takes the
 * reference to `body`. It and `ret` may be NULL.
 */
int inner_control(const char *key, const char *method, const char *pattern, const char *id, json_t *body,
                  json_t **ret, struct error *err);
