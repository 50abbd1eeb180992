#include "cli/replay/likeness.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

bool is_mixture(struct cursor whole, struct cursor one, struct cursor other)
{
    /* Whether the bytes so far can have taken that many from `one`. Few can, so only those are looked at. */
    _auto_free_ bool *can = xcalloc(whole.size + 2, sizeof *can);
    size_t least = 0, most = 0;

    can[0] = true;
    for (size_t done = 0; done < whole.size; done++) {
        for (size_t taken = ++most + 1; taken-- > least;)
            can[taken] =
                (can[taken] && done - taken < other.size && other.data[done - taken] == whole.data[done]) ||
                (taken > 0 && can[taken - 1] && taken <= one.size && one.data[taken - 1] == whole.data[done]);
        while (least <= most && !can[least])
            least++;
        if (least > most)
            return false;
        while (!can[most])
            most--;
    }
    return true;
}

bool is_start_and_end(struct cursor shorter, struct cursor longer)
{
    size_t start = 0;

    if (shorter.size > longer.size)
        return false;
    while (start < shorter.size && shorter.data[start] == longer.data[start])
        start++;
    return start == shorter.size ||
           memcmp(shorter.data + start, longer.data + longer.size - (shorter.size - start),
                  shorter.size - start) == 0;
}

void cell_reply_as_text(struct cursor reply, struct buffer *out)
{
    _auto_buffer_ struct buffer errors = {0}, results = {0};

    for (struct cursor line; cursor_field(&reply, '\n', &line);) {
        _auto_json_ json_t *event = NULL;
        struct error ignored;
        bool is_json = json_parse(line, &event, &ignored) == 0;
        const char *type = json_get_text(event, "type");

        if (is_json && (text_equal(type, "stdout") || text_equal(type, "stderr"))) {
            buffer_add_text(text_equal(type, "stdout") ? out : &errors, json_get_text(event, "text"));
        } else if (!text_equal(type, "keepalive") && !text_equal(type, "number_of_executions") &&
                   !text_equal(type, "end_of_execution")) {
            buffer_add_cursor(&results, line);
            buffer_add_text(&results, "\n");
        }
    }
    buffer_add_cursor(out, buffer_cursor(&errors));
    buffer_add_cursor(out, buffer_cursor(&results));
}
