/* In a fleet, the id of a sandbox, a volume, an approval, an MCP session or a sign-in link starts with the
 * mark of the node that made it. */
#pragma once

#include <stddef.h>

#define NODE_MARK_LENGTH 6

void node_mark(const char *node, char ret[NODE_MARK_LENGTH + 1]);
/* Overwrites the start of a fresh id. Does nothing if `node` is empty. */
void id_add_mark(char *id, const char *node);
