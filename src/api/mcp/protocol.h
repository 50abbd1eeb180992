/*
 * JSON-RPC and MCP's methods. Revisions up to 2025-11-25 begin with a handshake, which opens a session. From
 * 2026-07-28 each request stands alone, so the URL must name the session.
 */
#pragma once

#include "api/mcp/job.h"
#include "api/request.h"
#include "http/mcp.h"

/* One HTTP request to /mcp. */
struct exchange {
    struct request *request;
    struct caller caller; /* its session is found by exchange_find_session() */
    int status;           /* for the reply */
};

/* Returns the response, or NULL where none is due. */
json_t *protocol_answer(struct exchange *exchange, const json_t *message);
/* The same for an array of messages. */
json_t *protocol_answer_batch(struct exchange *exchange, const json_t *batch);
/* The response to a request that failed for a reason other than its form. Sets the status. */
json_t *protocol_refuse(struct exchange *exchange, const json_t *id, const struct error *why);

/* One that the URL names is begun if `may_begin`. */
int exchange_find_session(struct exchange *exchange, bool may_begin, struct error *err);
