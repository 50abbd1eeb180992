#include "images/site/marks.h"

bool line_next(struct cursor *text, struct cursor *ret)
{
    struct cursor rest = *text, line;

    if (!cursor_field(&rest, '\n', &line))
        return false;
    *ret = cursor_take(text, line.size + 1);
    return true;
}

bool text_holds(struct cursor text, const char *part)
{
    return cursor_until(&text, cursor_of_string(part), &(struct cursor){0});
}

/* Returns whether the line is a mark, or between two. A beginning that has lost its end marks only itself. */
static bool is_marked(struct cursor line, bool has_end_ahead, bool *is_inside)
{
    line = cursor_trim(line);
    if (cursor_equals(line, MARK_BEGIN))
        *is_inside = has_end_ahead;
    else if (cursor_equals(line, MARK_END))
        *is_inside = false;
    else
        return *is_inside;
    return true;
}

static struct cursor after_last_end(struct cursor text)
{
    struct cursor found = text;

    for (struct cursor line; line_next(&text, &line);)
        if (cursor_equals(cursor_trim(line), MARK_END))
            found = text;
    return found;
}

bool marks_strip(struct cursor text, struct buffer *out)
{
    struct cursor tail = after_last_end(text);
    bool is_inside = false, had_any = false;

    for (struct cursor line; line_next(&text, &line);) {
        if (is_marked(line, text.size > tail.size, &is_inside))
            had_any = true;
        else
            buffer_add_cursor(out, line);
    }
    return had_any;
}

static bool is_among(struct cursor line, struct cursor text)
{
    for (struct cursor other; line_next(&text, &other);) {
        other = cursor_trim(other);
        if (other.size == line.size && memcmp(other.data, line.data, line.size) == 0)
            return true;
    }
    return false;
}

bool marks_strip_settings(struct cursor text, struct cursor ours, struct buffer *out)
{
    struct cursor tail = after_last_end(text);
    bool is_inside = false, had_any = false, keeps_any = false;
    size_t size_before = out->size;

    for (struct cursor line; line_next(&text, &line);) {
        struct cursor words = cursor_trim(line);
        bool is_setting = words.size > 0 && words.data[0] != '[';

        if (is_setting && (is_marked(line, text.size > tail.size, &is_inside) || is_among(words, ours))) {
            had_any = true;
        } else {
            buffer_add_cursor(out, line);
            keeps_any |= is_setting;
        }
    }
    if (!keeps_any)
        buffer_truncate(out, size_before);
    return had_any;
}
