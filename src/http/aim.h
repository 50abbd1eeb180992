/* What a request is for: a port of a sandbox, or else a route of the API. */
#pragma once

#include "http/exchange.h"

#define ENVD_PORT 49983
#define INTERPRETER_PORT 49999

/* The port is 0 on the control plane, and the id empty for a signed URL. `own_host` is the API's. */
int aim_read(const struct http_exchange *x, const char *own_host, struct buffer *ret_id, uint16_t *ret_port,
             bool *ret_is_on_own_host, struct error *err);

/* In a pattern, "{id}", "{name}" and "{item}" each stand for a word, and a last "*" for anything. */
bool path_matches(const char *pattern, struct cursor path, struct cursor *ret_id, struct cursor *ret_name,
                  struct cursor *ret_item);
/* `wanted` may be NULL, for any. GET also takes HEAD. */
bool method_matches(const char *wanted, const char *method);
