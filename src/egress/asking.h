/* Holds a connection until api has a decision about it. */
#pragma once

#include "egress/connection.h"

/* Takes `details`. Returns whether it is approved, and if not fills the connection's verdict. */
bool connection_ask(struct connection *connection, const char *kind, const char *subject, const char *rule,
                    json_t *details);
/* Its question has become moot: the asker gets no approval, and a verdict that does not deny. */
void asking_give_up(const struct connection *connection);
void asking_take_answer(const json_t *message);
