/* A streaming Connect call to a sandbox: messages go out, then messages come back. */
#pragma once

#include "cli/client/remote_sandbox.h"

struct client_stream {
    struct http_client *call;
    struct buffer received;
    struct cursor unread; /* within received */
};

#define _auto_client_stream_ _auto_(client_stream_close)

/* `stream` must be zeroed. `fields` holds further headers. */
int client_stream_open(struct client_stream *stream, const struct remote_sandbox *sandbox,
                       const char *procedure, const char *fields, struct error *err);
void client_stream_close(struct client_stream *stream);

/* Takes the reference. A NULL `message` only makes sense as the last. */
int client_stream_send(struct client_stream *stream, json_t *message, bool last, struct error *err);
/* Returns 1 with a message, 0 at the end, or -errno: -ENOENT or -EREMOTEIO for the server's own errors. */
int client_stream_receive(struct client_stream *stream, json_t **ret, struct error *err);
