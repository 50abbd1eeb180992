#include "audit/export/attributes.h"

#include "audit/export/protobuf.h"
#include "base/memory.h"
#include "base/text.h"

/* Receivers refuse large spans. The log record has the whole event. */
#define ATTRIBUTES_MAX 128
#define ITEMS_MAX 64
#define VALUE_SIZE_MAX (4 * KIB)
#define KEY_SIZE_MAX 256

enum {
    PAIR_KEY = 1,
    PAIR_VALUE = 2,
    VALUE_STRING = 1,
    VALUE_BOOL = 2,
    VALUE_INT = 3,
    VALUE_ARRAY = 5,
    ARRAY_ITEM = 1
};

static const char *const conventions[][2] = {
    {"command", "process.command_args"}, {"cwd", "process.working_directory"}, {"pid", "process.pid"},
    {"exit_code", "process.exit.code"},  {"host", "server.address"},           {"port", "server.port"},
};

static char *name_of(const char *field)
{
    for (size_t i = 0; i < ARRAY_SIZE(conventions); i++)
        if (text_equal(field, conventions[i][0]))
            return xstrdup(conventions[i][1]);
    return xasprintf("hutch.data.%s", field);
}

void attributes_flatten(json_t *data, json_t *flat)
{
    const char *field, *inner_field;
    json_t *value, *inner;

    json_object_foreach (data, field, value) {
        _auto_free_ char *name = name_of(field);

        if (!json_is_object(value))
            json_object_set(flat, name, value);
    }
    /* Last, so that a caller's many labels crowd out nothing else. */
    json_object_foreach (data, field, value)
        json_object_foreach (value, inner_field, inner) {
            _auto_free_ char *name = xasprintf("hutch.data.%s.%s", field, inner_field);

            json_object_set(flat, name, inner);
        }
}

/* Never in the middle of a character, which would make the whole request invalid. */
static void write_text(struct buffer *out, const char *text, size_t *room)
{
    size_t size = text_start(cursor_of_string(text), *room).size;

    protobuf_add_bytes(out, VALUE_STRING, cursor_of(text, size));
    *room -= size;
}

static void write_scalar(struct buffer *out, unsigned field, const json_t *value, size_t *room)
{
    size_t begun = protobuf_begin(out, field);

    if (json_is_string(value)) {
        write_text(out, json_string_value(value), room);
    } else if (json_is_boolean(value)) {
        protobuf_add_varint(out, VALUE_BOOL, json_is_true(value));
    } else if (json_is_integer(value)) {
        protobuf_add_varint(out, VALUE_INT, (uint64_t)json_integer_value(value));
    } else {
        _auto_buffer_ struct buffer text = {0};

        json_write(&text, value);
        write_text(out, buffer_text(&text), room);
    }
    protobuf_end(out, begun);
}

static void write_value(struct buffer *out, const json_t *value)
{
    size_t room = VALUE_SIZE_MAX;

    if (!json_is_array(value)) {
        write_scalar(out, PAIR_VALUE, value, &room);
        return;
    }

    size_t outer = protobuf_begin(out, PAIR_VALUE), array = protobuf_begin(out, VALUE_ARRAY);
    for (size_t i = 0; i < MIN_OF(json_array_size(value), (size_t)ITEMS_MAX) && room > 0; i++)
        write_scalar(out, ARRAY_ITEM, json_array_get(value, i), &room);
    protobuf_end(out, array);
    protobuf_end(out, outer);
}

size_t attributes_encode(struct buffer *out, unsigned field, json_t *flat)
{
    size_t written = 0, left_out = 0;
    const char *key;
    json_t *value;

    json_object_foreach (flat, key, value) {
        if (json_is_null(value))
            continue;
        if (written == ATTRIBUTES_MAX || strlen(key) > KEY_SIZE_MAX) {
            left_out++;
            continue;
        }

        size_t begun = protobuf_begin(out, field);
        protobuf_add_text(out, PAIR_KEY, key);
        write_value(out, value);
        protobuf_end(out, begun);
        written++;
    }
    return left_out;
}
