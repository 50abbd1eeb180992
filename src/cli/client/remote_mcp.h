/* A session at the server's /mcp, which the options in its URL name. */
#pragma once

#include "cli/client/endpoint.h"

struct remote_mcp {
    const struct endpoint *server;
    struct buffer target;
    char version[16]; /* from the handshake, if there was one */
};

void remote_mcp_add_option(struct remote_mcp *mcp, const char *name, const char *value);
/* Fails if the server would refuse the key or an option. */
int remote_mcp_try(const struct remote_mcp *mcp, struct error *err);
/*
 * Sends `text`, of which `message` is the parsed form. *ret stays NULL if no response is due. The protocol's
 * own errors are responses, whatever their status.
 */
int remote_mcp_post(const struct remote_mcp *mcp, const json_t *message, struct cursor text, json_t **ret,
                    struct error *err);
/* Deletes its sandboxes, or with `keep` pauses them and adds their ids to `paused`. */
int remote_mcp_end(const struct remote_mcp *mcp, bool keep, struct buffer *paused, struct error *err);
