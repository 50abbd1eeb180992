/* Holds a connection until api has a decision about it. */
#pragma once

#include "egress/connection.h"

/* Takes `details`. Returns whether it is approved, and if not fills the connection's verdict. */
bool connection_ask(struct connection *connection, const char *kind, const char *subject, const char *rule,
                    json_t *details);
void asking_take_answer(const json_t *message);
