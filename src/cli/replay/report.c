#include "cli/replay/replay.h"

#include "base/text.h"
#include "cli/client/console.h"

#include <inttypes.h>
#include <stdarg.h>

#define STEP_SHOWN 300
#define LINE_SHOWN 300
#define LINES_BEFORE 2
#define LINES_SHOWN 10

/* Its command, code or path. */
static json_t *describe_step(const json_t *event)
{
    const json_t *data = data_of(event);
    json_t *subject = json_object_get(data, "command") ?: json_object_get(data, "code") ?: json_object_get(data, "path") ?: json_object_get(data, "paths");

    return json_pack("{sO? sO* sO? sO*}", "seq", json_object_get(event, "seq"), "node",
                     json_object_get(event, "node"), "type", json_object_get(event, "type"), "subject",
                     subject);
}

int replay_omit(struct replay *replay, const json_t *event, const char *format, ...)
{
    json_t *omission = describe_step(event);
    char why[2 * ERROR_MESSAGE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    json_object_set_new(omission, "why", json_text(why));
    json_array_append_new(replay->omissions, omission);
    return 0;
}

int replay_differ(struct replay *replay, const json_t *event, const char *what, json_t *recorded,
                  json_t *replayed)
{
    replay->difference = describe_step(event);
    json_object_update_new(replay->difference,
                           json_pack("{ss so so}", "in", what, "recorded", recorded, "replayed", replayed));
    return DIFFERS;
}

static void add_cut(struct buffer *out, struct cursor text, size_t most)
{
    text_add_printable(out, cursor_take(&text, most));
    buffer_add_text(out, text.size > 0 ? "..." : "");
}

static void add_step(struct buffer *out, const json_t *step)
{
    _auto_buffer_ struct buffer subject = {0};

    buffer_add_text(out, "event ");
    event_add_name(step, out);
    buffer_add_text(out, ", ");
    add_cut(out, cursor_of_string(json_get_text(step, "type")), STEP_SHOWN);
    if (!json_object_get(step, "subject"))
        return;
    json_write(&subject, json_object_get(step, "subject"));
    buffer_add_text(out, " ");
    add_cut(out, buffer_cursor(&subject), STEP_SHOWN);
}

static struct cursor text_of(const json_t *result)
{
    const json_t *text = json_object_get(json_object_get(result, "output"), "text");

    return cursor_of(json_string_value(text) ?: "", json_string_length(text));
}

static size_t count_equal_lines(struct cursor a, struct cursor b)
{
    size_t count = 0;

    for (size_t i = 0; i < a.size && i < b.size && a.data[i] == b.data[i]; i++)
        count += a.data[i] == '\n';
    return count;
}

/* Each line of output has a mark before it, so that none can pass for one of ours. */
static void add_result(struct buffer *out, const char *name, const json_t *result, size_t first_line)
{
    const json_t *output = json_object_get(result, "output");
    struct cursor rest = text_of(result), line;

    buffer_printf(out, "%s: ", name);
    if (json_object_get(result, "error"))
        add_cut(out, cursor_of_string(json_get_text(result, "error")), ERROR_MESSAGE_SIZE);
    else if (json_object_get(result, "signal"))
        buffer_printf(out, "signal %" PRId64, json_get_integer(result, "signal"));
    else if (json_object_get(result, "exit_code"))
        buffer_printf(out, "exit code %" PRId64, json_get_integer(result, "exit_code"));
    else
        buffer_add_text(out, "done");
    if (output) {
        buffer_printf(out, ", %" PRId64 " bytes of output, sha256 ", json_get_integer(output, "size"));
        add_cut(out, cursor_of_string(json_get_text(output, "sha256")), 12);
    }
    buffer_add_text(out, "\n");
    for (size_t number = 0; number < first_line + LINES_SHOWN && cursor_field(&rest, '\n', &line); number++) {
        if (number < first_line)
            continue;
        buffer_printf(out, "%6zu | ", number + 1);
        add_cut(out, line, LINE_SHOWN);
        buffer_add_text(out, "\n");
    }
    if (rest.size > 0)
        buffer_add_text(out, "       (more in --json)\n");
}

static void add_difference(struct buffer *out, const json_t *difference)
{
    const json_t *recorded = json_object_get(difference, "recorded"),
                 *replayed = json_object_get(difference, "replayed");
    size_t equal = count_equal_lines(text_of(recorded), text_of(replayed));
    size_t first_line = equal - MIN_OF(equal, (size_t)LINES_BEFORE);

    buffer_printf(out, "The first difference is in the %s of ", json_get_text(difference, "in"));
    add_step(out, difference);
    buffer_add_text(out, "\n");
    add_result(out, "recorded", recorded, first_line);
    add_result(out, "replayed", replayed, first_line);
}

int replay_report(const struct replay *replay, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};
    json_t *omission;
    size_t i;

    if (replay->command.json)
        return console_write_json(json_pack("{so ss sb sI sO sO?}", "id", json_text(replay->original),
                                            "replay", replay->sandbox.id, "alike", !replay->difference,
                                            "steps", (json_int_t)replay->step_count, "omissions",
                                            replay->omissions, "difference", replay->difference),
                                  err);
    json_array_foreach (replay->omissions, i, omission) {
        buffer_add_text(&text, "Not as it was: ");
        add_step(&text, omission);
        buffer_add_text(&text, ": ");
        text_add_printable(&text, cursor_of_string(json_get_text(omission, "why")));
        buffer_add_text(&text, "\n");
    }
    if (replay->difference)
        add_difference(&text, replay->difference);
    else
        buffer_printf(&text, "No difference in %zu step%s%s.\n", replay->step_count,
                      replay->step_count == 1 ? "" : "s",
                      json_array_size(replay->omissions) > 0 ? ", but see above" : "");
    if (replay->keeps)
        buffer_printf(&text, "The replay's sandbox is %s.\n", replay->sandbox.id);
    return console_write(STDOUT_FILENO, buffer_cursor(&text), err);
}
