/* Percent-encoding and query strings. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Escapes all but letters, digits and "-._~". */
void url_encode(struct buffer *out, const char *text);
/* Returns false for a broken escape or a NUL. */
bool url_decode(struct buffer *out, struct cursor text, bool plus_is_space);

/* Decoded parameters: name, NUL, value, NUL, and so on. */
struct query {
    struct buffer pairs;
};

int query_parse(struct cursor text, struct query *ret, struct error *err);
void query_free(struct query *query);
/* Steps through buffer_cursor(&query->pairs). */
bool query_next(struct cursor *pairs, const char **ret_name, const char **ret_value);
/* The first value, or NULL. */
const char *query_get(const struct query *query, const char *name);
/* An absent parameter leaves *ret alone. */
int query_get_integer(const struct query *query, const char *name, int64_t least, int64_t most, int64_t *ret,
                      struct error *err);
