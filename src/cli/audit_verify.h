/* `hutch audit verify`, of a single server's chain or of each node's. */
#pragma once

#include "cli/client/command.h"

struct verification {
    const char *team, *node; /* may be NULL */
    json_t *kept;            /* heads by the name of their node, or by "". May be NULL */
};

/* Adds what verify has printed before: SEQ:HASH, or NODE=SEQ:HASH for each node. */
bool verification_add_heads(struct verification *verification, const char *text);
/* Returns as the work of command_perform() does. */
int verify_trail(const struct command *command, const struct verification *verification, struct error *err);
