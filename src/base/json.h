/* jansson, with the limits and messages that hostile input needs. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <jansson.h>

#define JSON_DEPTH_MAX 32
#define JSON_REAL_DIGITS 15

#define _auto_json_ _auto_(json_decrefp)

/* Any JSON value. Strings never hold a NUL. */
int json_parse(struct cursor text, json_t **ret, struct error *err);
/* Takes ten times as many values, for a client that reads a long list. */
int json_parse_long(struct cursor text, json_t **ret, struct error *err);
/* Makes each NUL of a JSON text U+FFFD, for a document that must be read whatever others wrote into it. */
void json_replace_nuls(struct buffer *text);
void json_write(struct buffer *out, const json_t *value);

/* A string of any bytes: see text_add_bytes_as_unicode(). */
json_t *json_bytes(struct cursor bytes);
json_t *json_text(const char *text);
/* An RFC 3339 string. */
json_t *json_time(int64_t unix_ms);

/*
 * Typed fields. An absent or null field leaves *ret alone and is no error, so the caller sets the default
 * first. The object itself may be NULL. A wrong type is -EINVAL with the field's name. Results are borrowed.
 */
int json_field_string(const json_t *object, const char *name, const char **ret, struct error *err);
int json_field_bool(const json_t *object, const char *name, bool *ret, struct error *err);
int json_field_integer(const json_t *object, const char *name, int64_t least, int64_t most, int64_t *ret,
                       struct error *err);
int json_field_object(const json_t *object, const char *name, json_t **ret, struct error *err);
int json_field_array(const json_t *object, const char *name, json_t **ret, struct error *err);
/* An object whose values are all strings. */
int json_field_string_map(const json_t *object, const char *name, json_t **ret, struct error *err);

/* For documents of our own: "" and 0 where a field is absent. */
const char *json_get_text(const json_t *object, const char *name);
int64_t json_get_integer(const json_t *object, const char *name);
