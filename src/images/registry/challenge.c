#include "images/registry/challenge.h"

#include <ctype.h>
#include <strings.h>

static void skip_any(struct cursor *c, const char *characters)
{
    uint8_t byte;

    for (struct cursor rest = *c; cursor_u8(&rest, &byte) && strchr(characters, byte);)
        *c = rest;
}

static void read_name(struct cursor *c, struct buffer *out)
{
    uint8_t byte;

    for (struct cursor rest = *c; cursor_u8(&rest, &byte) && !strchr(" \t,=", byte); *c = rest)
        buffer_add_u8(out, (uint8_t)tolower(byte));
}

static void read_value(struct cursor *c, struct buffer *out)
{
    const char *ends = cursor_accept(c, "\"") ? "\"" : " \t,";

    for (uint8_t byte; cursor_u8(c, &byte) && !strchr(ends, byte);)
        if (byte != '\\' || cursor_u8(c, &byte))
            buffer_add_u8(out, byte);
}

json_t *challenge_find(struct cursor header, const char *scheme)
{
    json_t *parameters = NULL;

    for (skip_any(&header, " \t,"); header.size > 0; skip_any(&header, " \t,")) {
        _auto_buffer_ struct buffer name = {0}, value = {0};

        read_name(&header, &name);
        skip_any(&header, " \t");
        if (cursor_accept(&header, "=")) {
            skip_any(&header, " \t");
            read_value(&header, &value);
            if (parameters)
                json_object_set_new(parameters, buffer_text(&name), json_bytes(buffer_cursor(&value)));
        } else if (parameters) {
            break;
        } else if (strcasecmp(buffer_text(&name), scheme) == 0) {
            parameters = json_object();
        }
    }
    return parameters;
}
