/* What both ends of MCP's HTTP transport must agree on. */
#pragma once

#include "base/json.h"

#define MCP_MESSAGE_SIZE_MAX (8 * MIB)
#define MCP_VERSION_HEADER "MCP-Protocol-Version"
#define MCP_VERSION_KEY "io.modelcontextprotocol/protocolVersion"
/* Around a header's value that is not plain ASCII. */
#define MCP_BASE64_START "=?base64?"
#define MCP_BASE64_END "?="

enum {
    JSONRPC_PARSE_ERROR = -32700,
    JSONRPC_INVALID_REQUEST = -32600,
    JSONRPC_METHOD_NOT_FOUND = -32601,
    JSONRPC_INVALID_PARAMS = -32602,
    JSONRPC_INTERNAL_ERROR = -32603,
    JSONRPC_HEADER_MISMATCH = -32020,
    JSONRPC_UNSUPPORTED_VERSION = -32022,
};

/* A response with an error. `id` may be NULL. */
json_t *jsonrpc_failure(const json_t *id, int code, const char *message);
/* The message's id, or NULL if it has none that is valid. */
const json_t *jsonrpc_id(const json_t *message);
/*
 * As json_parse(), but a failure gives the response to it. A string with a NUL is good JSON that we cannot
 * take, and its sender must be able to tell which request that was.
 */
int jsonrpc_parse(struct cursor text, json_t **ret_message, json_t **ret_failure);
