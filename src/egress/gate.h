/* Rules and approvals, as they hold up a connection or a request. Each fills the verdict if it returns false.
 */
#pragma once

#include "egress/connection.h"

/* For a verdict of CAUSE_UNAPPROVED. Unless it leaves one that denies, the connection is to be judged again.
 */
void gate_ask_about_host(struct connection *connection);
/* For a name that a connection by number gives in its TLS hello or its Host. */
bool gate_allows_claim(struct connection *connection, const char *name);
/* For a connection that speaks neither HTTP nor TLS. */
bool gate_allows_other_protocol(struct connection *connection);

/* Looks for canaries in its head. */
bool gate_scan_request(struct connection *connection, const struct http_exchange *x);
/* Reads the start of the body into connection->body_start, and looks for canaries in it. */
void gate_read_body_start(struct connection *connection, struct http_exchange *x);
/* One that has to wait loses its connection to the server, and has the start of its body read. */
bool gate_allows_request(struct connection *connection, struct http_exchange *x);
