#include "template/build.h"

#include "base/text.h"
#include "store/build_lines.h"

#include <stdarg.h>
#include <stdio.h>

#define LINE_SIZE_MAX (4 * KIB)
#define OUTPUT_SIZE_MAX (8 * MIB)
/* So that a flood of empty lines is bounded too. */
#define COST_OF_A_LINE 100

static void store(struct build *build, enum log_level level, struct cursor messages, size_t count)
{
    const struct build_lines lines = {build->id, build->line_count, level, build->step, messages};
    struct error err;

    build->line_count += (int64_t)count;
    if (count > 0 && store_add_build_lines(&lines, &err) < 0)
        log_error("cannot store the log of build %s: %s", build->id, err.message);
}

void build_say(struct build *build, enum log_level level, const char *format, ...)
{
    char text[2 * ERROR_MESSAGE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    store(build, level, cursor_of(text, strlen(text) + 1), 1);
}

void build_announce(struct build *build, const char *step, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(build->doing, sizeof build->doing, format, arguments);
    va_end(arguments);
    text_copy(build->step, sizeof build->step, step);
    json_object_clear(build->progress);
    /* Nobody may be reading its log. */
    if (json_object_get(build->order, "recipe"))
        log_info("building the template %s: %s", json_get_text(build->record, "name"), build->doing);
    build_say(build, LOG_LEVEL_INFO, "%s", build->doing);
}

/* As a terminal would show it: what follows the last carriage return. */
static void add_line(struct build *build, struct buffer *messages)
{
    struct cursor rest = buffer_cursor(&build->unfinished_line), shown = {0};

    for (struct cursor part; cursor_field(&rest, '\r', &part);)
        if (part.size > 0)
            shown = part;
    build->output_size += shown.size + COST_OF_A_LINE;
    for (uint8_t byte; cursor_u8(&shown, &byte);)
        buffer_add_u8(messages, byte ?: ' ');
    buffer_add_u8(messages, 0);
    buffer_truncate(&build->unfinished_line, 0);
}

void build_add_output(struct build *build, struct cursor bytes)
{
    struct buffer *line = &build->unfinished_line;
    _auto_buffer_ struct buffer messages = {0};
    size_t count = 0;

    if (build->output_size > OUTPUT_SIZE_MAX)
        return;
    if (bytes.size == 0 && line->size > 0) {
        add_line(build, &messages);
        count++;
    }
    for (uint8_t byte; build->output_size <= OUTPUT_SIZE_MAX && cursor_u8(&bytes, &byte);) {
        if (byte != '\n')
            buffer_add_u8(line, byte);
        if (byte == '\n' || line->size == LINE_SIZE_MAX) {
            add_line(build, &messages);
            count++;
        }
    }
    store(build, LOG_LEVEL_INFO, buffer_cursor(&messages), count);
    if (build->output_size > OUTPUT_SIZE_MAX)
        build_say(build, LOG_LEVEL_WARN, "the log is full, so further output of commands is left out");
}
