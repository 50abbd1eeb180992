/* One HTTP request and its reply. Connections come from a pool, so any fiber may call at any time. */
#pragma once

#include "base/json.h"
#include "http/client.h"

#define _auto_call_ _auto_(client_end)

struct request {
    const struct address *server;
    const char *method;
    const char *target;
    struct cursor fields;
};

void client_end(struct http_client **call);

/* Go on with client_write(), then client_read_reply(). */
int client_begin(const struct request *request, const char *content_type, int64_t length,
                 struct http_client **ret, struct error *err);
/* If the server has stopped listening because it refuses the request, the error is that refusal. */
int client_write(struct http_client *call, struct cursor piece, bool last, struct error *err);
/*
 * A status other than 2xx fails with the server's message: -EKEYREJECTED for 401, -ENOENT for 404, -EEXIST
 * for 409, -EHOSTDOWN for 502, else -EREMOTEIO.
 */
int client_read_reply(struct http_client *call, struct error *err);
/* Reads the body. `ret` may be NULL. */
int client_read_json(struct http_client *call, json_t **ret, struct error *err);

/* Sends `body`, which may be NULL and whose reference it takes, and reads the head of the reply. */
int client_ask(const struct request *request, json_t *body, struct http_client **ret, struct error *err);

/* The string in that field of a reply, or "". */
const char *reply_text(const json_t *object, const char *name);
/* Adds an array of strings with commas between them, safe for a terminal. */
void reply_join(const json_t *list, const char *if_empty, struct buffer *out);
