/* The Model Context Protocol, over its streamable HTTP transport. */
#pragma once

#include "api/request.h"

/* Loads the sessions, and from then on forgets those that were abandoned. */
int mcp_open(struct error *err);
void mcp_close(void);

int handle_mcp(struct request *request, struct error *err);
int handle_mcp_end(struct request *request, struct error *err);
