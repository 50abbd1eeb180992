#include "base/json.h"

#include "base/clock.h"
#include "base/text.h"

#include <inttypes.h>

/* Each value costs jansson about a hundred bytes, however short its text. */
#define VALUES_MAX 100000
/* Written with JSON_REAL_DIGITS, a larger one would be rounded to more than can be read again. */
#define REAL_MAX 1.79769313486231e308

/* jansson recurses, and a fiber's stack is small. */
static int check_shape(struct cursor text, int most_values, struct error *err)
{
    bool in_string = false;
    int depth = 0, commas = 0, containers = 0;

    for (uint8_t c; cursor_u8(&text, &c);) {
        if (in_string && c == '\\')
            cursor_skip(&text, 1);
        else if (c == '"')
            in_string = !in_string;
        else if (in_string)
            continue;
        else if ((c == '[' || c == '{') && ++depth > JSON_DEPTH_MAX)
            return error_set(err, -EINVAL, "invalid JSON: nested more than %d deep", JSON_DEPTH_MAX);
        else if (c == ']' || c == '}')
            depth--;
        else if ((c == ',' && ++commas > most_values) ||
                 ((c == '[' || c == '{') && ++containers > most_values))
            return error_set(err, -EINVAL, "invalid JSON: more than %d values", most_values);
    }
    return 0;
}

static void bound_reals(json_t *value)
{
    const char *name;
    json_t *member;
    size_t i;

    if (json_real_value(value) > REAL_MAX)
        json_real_set(value, REAL_MAX);
    if (json_real_value(value) < -REAL_MAX)
        json_real_set(value, -REAL_MAX);
    json_array_foreach (value, i, member)
        bound_reals(member);
    json_object_foreach (value, name, member)
        bound_reals(member);
}

static int parse(struct cursor text, int most_values, json_t **ret, struct error *err)
{
    json_error_t problem;

    cursor_accept(&text, "\xEF\xBB\xBF");
    int r = check_shape(text, most_values, err);
    if (r < 0)
        return r;

    json_t *value =
        json_loadb(text.size > 0 ? (const char *)text.data : "", text.size, JSON_DECODE_ANY, &problem);
    if (!value && json_error_code(&problem) == json_error_null_character)
        return error_set(err, -EINVAL, "invalid JSON at byte %d: a string holds a NUL character",
                         problem.position);
    if (!value)
        return error_set(err, -EINVAL, "invalid JSON at byte %d: %s", problem.position, problem.text);
    bound_reals(value);
    *ret = value;
    return 0;
}

int json_parse(struct cursor text, json_t **ret, struct error *err)
{
    return parse(text, VALUES_MAX, ret, err);
}

int json_parse_long(struct cursor text, json_t **ret, struct error *err)
{
    return parse(text, 10 * VALUES_MAX, ret, err);
}

void json_replace_nuls(struct buffer *text)
{
    struct cursor rest = buffer_cursor(text);

    for (uint8_t c; cursor_u8(&rest, &c);) {
        if (c != '\\')
            continue;
        if (cursor_accept(&rest, "u0000"))
            memcpy(text->data + (text->size - rest.size - 4), "fffd", 4);
        else
            cursor_skip(&rest, 1);
    }
}

static int append_to_buffer(const char *text, size_t size, void *out)
{
    buffer_add(out, text, size);
    return 0;
}

void json_write(struct buffer *out, const json_t *value)
{
    if (json_dump_callback(value, append_to_buffer, out,
                           JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(JSON_REAL_DIGITS)) < 0)
        abort();
}

json_t *json_bytes(struct cursor bytes)
{
    _auto_buffer_ struct buffer text = {0};

    text_add_bytes_as_unicode(&text, bytes);
    return json_stringn_nocheck(buffer_text(&text), text.size);
}

json_t *json_text(const char *text)
{
    return json_bytes(cursor_of_string(text));
}

json_t *json_time(int64_t unix_ms)
{
    char text[RFC3339_SIZE];

    rfc3339_format(unix_ms, text);
    return json_string_nocheck(text);
}

static json_t *present(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);

    return json_is_null(value) ? NULL : value;
}

int json_field_string(const json_t *object, const char *name, const char **ret, struct error *err)
{
    json_t *value = present(object, name);

    if (value && !json_is_string(value))
        return error_set(err, -EINVAL, "%s must be a string", name);
    if (value)
        *ret = json_string_value(value);
    return 0;
}

int json_field_bool(const json_t *object, const char *name, bool *ret, struct error *err)
{
    json_t *value = present(object, name);

    if (value && !json_is_boolean(value))
        return error_set(err, -EINVAL, "%s must be true or false", name);
    if (value)
        *ret = json_is_true(value);
    return 0;
}

int json_field_integer(const json_t *object, const char *name, int64_t least, int64_t most, int64_t *ret,
                       struct error *err)
{
    json_t *value = present(object, name);
    if (!value)
        return 0;

    /* Python writes 60.0 for a float that is whole. */
    double number = json_number_value(value);
    if (!json_is_number(value) || number < (double)least || number > (double)most || number > 0x1p53 ||
        number != (double)(int64_t)number)
        return error_set(err, -EINVAL, "%s must be a whole number from %" PRId64 " to %" PRId64, name, least,
                         most);
    *ret = (int64_t)number;
    return 0;
}

int json_field_object(const json_t *object, const char *name, json_t **ret, struct error *err)
{
    json_t *value = present(object, name);

    if (value && !json_is_object(value))
        return error_set(err, -EINVAL, "%s must be an object", name);
    if (value)
        *ret = value;
    return 0;
}

int json_field_array(const json_t *object, const char *name, json_t **ret, struct error *err)
{
    json_t *value = present(object, name);

    if (value && !json_is_array(value))
        return error_set(err, -EINVAL, "%s must be an array", name);
    if (value)
        *ret = value;
    return 0;
}

int json_field_string_map(const json_t *object, const char *name, json_t **ret, struct error *err)
{
    json_t *map = NULL, *value;
    const char *key;
    int r = json_field_object(object, name, &map, err);

    if (r < 0 || !map)
        return r;
    json_object_foreach (map, key, value)
        if (!json_is_string(value))
            return error_set(err, -EINVAL, "%s.%s must be a string", name, key);
    *ret = map;
    return 0;
}

const char *json_get_text(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name)) ?: "";
}

int64_t json_get_integer(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}
