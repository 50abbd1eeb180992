#include "http/url.h"

#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>

void url_encode(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        uint8_t c = (uint8_t)*text;

        if (isalnum(c) || strchr("-._~", c))
            buffer_add_u8(out, c);
        else
            buffer_printf(out, "%%%02X", c);
    }
}

static bool read_hex_digit(struct cursor *c, uint8_t *ret)
{
    if (!cursor_u8(c, ret) || !isxdigit(*ret))
        return false;
    *ret = (uint8_t)(isdigit(*ret) ? *ret - '0' : tolower(*ret) - 'a' + 10);
    return true;
}

bool url_decode(struct buffer *out, struct cursor text, bool plus_is_space)
{
    for (uint8_t c, high, low; cursor_u8(&text, &c);) {
        if (c == '%') {
            if (!read_hex_digit(&text, &high) || !read_hex_digit(&text, &low))
                return false;
            c = (uint8_t)(high << 4 | low);
        } else if (c == '+' && plus_is_space) {
            c = ' ';
        }
        if (c == 0)
            return false;
        buffer_add_u8(out, c);
    }
    return true;
}

int query_parse(struct cursor text, struct query *ret, struct error *err)
{
    _auto_buffer_ struct buffer pairs = {0};

    for (struct cursor value, name; cursor_field(&text, '&', &value);) {
        if (!cursor_field(&value, '=', &name))
            continue;

        bool decoded = url_decode(&pairs, name, true);
        buffer_add_u8(&pairs, 0);
        if (!decoded || !url_decode(&pairs, value, true))
            return error_set(err, -EINVAL, "the query parameter \"%.*s\" holds a broken %% escape or a NUL",
                             (int)MIN_OF(name.size, (size_t)100), name.data);
        buffer_add_u8(&pairs, 0);
    }
    ret->pairs = pairs;
    pairs = (struct buffer){0};
    return 0;
}

void query_free(struct query *query)
{
    buffer_free(&query->pairs);
}

bool query_next(struct cursor *pairs, const char **ret_name, const char **ret_value)
{
    return cursor_string(pairs, ret_name) && cursor_string(pairs, ret_value);
}

const char *query_get(const struct query *query, const char *name)
{
    struct cursor pairs = buffer_cursor(&query->pairs);

    for (const char *key, *value; query_next(&pairs, &key, &value);)
        if (text_equal(key, name))
            return value;
    return NULL;
}

int query_get_integer(const struct query *query, const char *name, int64_t least, int64_t most, int64_t *ret,
                      struct error *err)
{
    const char *text = query_get(query, name);
    uint64_t value;

    if (!text)
        return 0;
    if (!text_to_u64(cursor_of_string(text), &value) || value > (uint64_t)most || (int64_t)value < least)
        return error_set(err, -EINVAL, "%s must be a whole number from %" PRId64 " to %" PRId64, name, least,
                         most);
    *ret = (int64_t)value;
    return 0;
}
