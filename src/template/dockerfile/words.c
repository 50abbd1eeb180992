#include "template/dockerfile/words.h"

#include <ctype.h>
#include <strings.h>

static bool starts_with(struct cursor text, int (*is_wanted)(int))
{
    uint8_t c;

    return cursor_u8(&text, &c) && is_wanted(c);
}

static void skip_spaces(struct cursor *text)
{
    /* Text from a web page is often indented with no-break spaces. */
    while (cursor_accept(text, "\xC2\xA0") || (starts_with(*text, isspace) && cursor_skip(text, 1)))
        ;
}

struct cursor words_trim(struct cursor text)
{
    skip_spaces(&text);
    while (text.size > 0 && isspace(text.data[text.size - 1]))
        text.size--;
    return text;
}

bool words_next(struct cursor *text, struct cursor *ret)
{
    skip_spaces(text);

    struct cursor end = *text;
    while (!starts_with(end, isspace) && cursor_skip(&end, 1))
        ;
    *ret = cursor_take(text, text->size - end.size);
    return ret->size > 0;
}

bool words_next_quoted(struct cursor *text, char escape, struct cursor *ret)
{
    skip_spaces(text);

    struct cursor end = *text;
    for (uint8_t c, quote = 0; (quote || !starts_with(end, isspace)) && cursor_u8(&end, &c);) {
        if (c == (uint8_t)escape && quote != '\'')
            cursor_skip(&end, 1);
        else if (c == quote)
            quote = 0;
        else if (!quote && (c == '"' || c == '\''))
            quote = c;
    }
    *ret = cursor_take(text, text->size - end.size);
    return ret->size > 0;
}

bool words_next_heredoc(struct cursor *text, struct heredoc_marker *ret)
{
    struct cursor rest = *text;

    skip_spaces(&rest);
    while (starts_with(rest, isdigit))
        cursor_skip(&rest, 1);
    if (!cursor_accept(&rest, "<<"))
        return false;
    ret->strips_tabs = cursor_accept(&rest, "-");
    if (!words_next_quoted(&rest, '\\', &ret->name) || memchr(ret->name.data, '<', ret->name.size))
        return false;
    *text = rest;
    return true;
}

void words_unquote(struct cursor word, char escape, struct buffer *out)
{
    for (uint8_t c, quote = 0; cursor_u8(&word, &c);) {
        if (c == (uint8_t)escape)
            buffer_add_cursor(out, cursor_take(&word, 1));
        else if (c == quote)
            quote = 0;
        else if (!quote && (c == '"' || c == '\''))
            quote = c;
        else
            buffer_add_u8(out, c);
    }
}

json_t *words_string(struct cursor word)
{
    return json_stringn_nocheck(word.size > 0 ? (const char *)word.data : "", word.size);
}

bool words_equal_nocase(struct cursor word, const char *text)
{
    return word.size == strlen(text) &&
           (word.size == 0 || strncasecmp((const char *)word.data, text, word.size) == 0);
}

void words_add_clean_path(struct buffer *out, struct cursor path)
{
    bool is_absolute = cursor_accept(&path, "/");
    size_t depth = 0;

    buffer_add_text(out, is_absolute ? "/" : "");

    size_t start = out->size;
    for (struct cursor part; cursor_field(&path, '/', &part);) {
        bool is_up = cursor_equals(part, "..");

        if (is_up && depth > 0) {
            size_t end = out->size;

            while (end > start && buffer_text(out)[--end] != '/')
                ;
            buffer_truncate(out, end);
            depth--;
        } else if (part.size > 0 && !cursor_equals(part, ".") && !(is_up && is_absolute)) {
            buffer_add_text(out, out->size > start ? "/" : "");
            buffer_add_cursor(out, part);
            depth += !is_up;
        }
    }
    if (out->size == start && !is_absolute)
        buffer_add_text(out, ".");
}
