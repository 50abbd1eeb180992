/* The Connect protocol, in JSON. */
#pragma once

#include "api/request.h"

/* Both read the first message into request->body, and from then on hold the fiber to the client's deadline.
 */
int rpc_begin(struct request *request, struct error *err);
int rpc_stream_begin(struct request *request, struct error *err);
/* Returns 1 with the next message of a client's stream in request->body, or 0 at its end. */
int rpc_stream_read(struct request *request, struct error *err);

/* Takes the reference. */
int rpc_reply(struct request *request, json_t *message);
/*
 * Replies {"<field>": [...]} with an item for each message of the call. The list may be of any length: once
 * it is long it is streamed, and an error can then only cut it. `describe` returns NULL for a malformed
 * message.
 */
int rpc_reply_list(struct request *request, const char *field, struct guest_call *call, enum guest_data kind,
                   json_t *(*describe)(struct cursor message), struct error *err);

/* Queues a message, taking the reference. request->frames may also be added to directly. */
void rpc_stream_add(struct request *request, json_t *message);
/*
 * As guest_call_receive(). Before it waits it writes what is queued, and while it waits it sends the JSON
 * text `keepalive` as often as the client asked.
 */
int rpc_stream_receive(struct request *request, struct guest_call *call, const char *keepalive,
                       struct guest_message *ret, struct error *err);
/* Takes the reference. NULL means success. */
int rpc_stream_end(struct request *request, json_t *failure);
