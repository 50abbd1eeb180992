/* What the data plane's routes share. */
#pragma once

#include "api/request.h"

/* Adds the name of the user to act as: from the query's `username`, else Basic authorization, else the
 * template. */
int envd_user(const struct request *request, struct buffer *out, struct error *err);
/* Adds a string field of a JSON object as the bytes that it stands for. An absent one adds nothing. */
int envd_bytes_field(const json_t *object, const char *name, struct buffer *out, struct error *err);

/* NAME=value and a NUL each, as an object. */
json_t *envd_describe_envs(struct cursor envs);
