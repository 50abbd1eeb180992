#include "egress/canaries.h"

#include "base/base64.h"
#include "http/url.h"

#include <ctype.h>

static void add_needle(struct canaries *canaries, const char *rule, struct cursor needle)
{
    buffer_add_blob(&canaries->needles, needle);
    buffer_add_string(&canaries->needles, rule);
    canaries->longest = MAX_OF(canaries->longest, needle.size);
}

static void add_canary(struct canaries *canaries, const char *rule, struct cursor value)
{
    _auto_buffer_ struct buffer lower = {0}, escaped = {0};

    add_needle(canaries, rule, value);
    for (size_t i = 0; i < value.size; i++)
        buffer_add_u8(&lower, (uint8_t)tolower(value.data[i]));
    if (!cursor_equals(value, buffer_text(&lower)))
        add_needle(canaries, rule, buffer_cursor(&lower));

    url_encode(&escaped, (const char *)value.data);
    if (!cursor_equals(value, buffer_text(&escaped)))
        add_needle(canaries, rule, buffer_cursor(&escaped));

    /* Wherever it lies in a longer text, its whole groups of three bytes are encoded in one of three ways. */
    for (int shift = 0; shift < 3 && value.size > 3; shift++, cursor_skip(&value, 1)) {
        _auto_buffer_ struct buffer encoded = {0};

        base64_encode(&encoded, cursor_of(value.data, value.size / 3 * 3));
        add_needle(canaries, rule, buffer_cursor(&encoded));
    }
}

void canaries_read(const json_t *list, struct canaries *ret)
{
    const char *rule, *value;

    *ret = (struct canaries){0};
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_unpack(json_array_get(list, i), "[ss]", &rule, &value) == 0 && *value)
            add_canary(ret, rule, cursor_of_string(value));
}

void canaries_free(struct canaries *canaries)
{
    buffer_free(&canaries->needles);
    canaries->longest = 0;
}

void canaries_find(const struct canaries *canaries, struct buffer *tail, struct cursor piece,
                   struct buffer *out)
{
    struct cursor needles = buffer_cursor(&canaries->needles), needle;
    _auto_buffer_ struct buffer alone = {0};
    size_t seen = tail ? tail->size : 0;
    const char *rule;

    tail = tail ?: &alone;
    /* Tools break base64 into lines. */
    for (struct cursor line; cursor_field(&piece, '\n', &line); buffer_add_cursor(tail, line))
        line.size -= line.size > 0 && line.data[line.size - 1] == '\r';
    while (cursor_blob(&needles, &needle) && cursor_string(&needles, &rule)) {
        struct cursor rest = buffer_cursor(tail), before;

        /* One that lay wholly in the last piece was found then. */
        cursor_skip(&rest, seen - MIN_OF(seen, needle.size - 1));
        if (cursor_until(&rest, needle, &before))
            buffer_add_string(out, rule);
    }
    buffer_drop_front(tail, tail->size - MIN_OF(tail->size, canaries->longest));
}
