#include "rules/pattern.h"

#include <ctype.h>
#include <stdlib.h>

bool pattern_matches(const char *pattern, struct cursor text)
{
    struct cursor rest = cursor_of_string(pattern), star = cursor_of_string("*"), literal, skipped;

    if (!cursor_until(&rest, star, &literal))
        return cursor_equals(text, pattern);
    if (!cursor_slice(&text, literal.size, &skipped) ||
        (literal.size > 0 && memcmp(skipped.data, literal.data, literal.size) != 0))
        return false;
    while (cursor_until(&rest, star, &literal))
        if (literal.size > 0 && !cursor_until(&text, literal, &skipped))
            return false;
    return text.size >= rest.size && cursor_skip(&text, text.size - rest.size) &&
           cursor_equals(text, (const char *)rest.data);
}

void command_add_normal(struct buffer *out, struct cursor command)
{
    bool is_after_blank = false;

    for (command = cursor_trim(command); command.size > 0;) {
        uint8_t c = ' ';

        if (!cursor_accept(&command, "\\\n"))
            cursor_u8(&command, &c);
        if (!isblank(c) || !is_after_blank)
            buffer_add_u8(out, isblank(c) ? ' ' : c);
        is_after_blank = isblank(c);
    }
}

static bool is_separator(struct cursor text, size_t at)
{
    uint8_t c = text.data[at];

    /* As in 2>&1 and &>log. */
    if (c == '&')
        return !(at > 0 && text.data[at - 1] == '>') && !(at + 1 < text.size && text.data[at + 1] == '>');
    return c && strchr(";|\n()`", c);
}

bool command_next_piece(struct cursor *command, struct cursor *ret)
{
    while (command->size > 0) {
        size_t length = 0;

        while (length < command->size && !is_separator(*command, length))
            length++;
        *ret = cursor_trim(cursor_take(command, length));
        cursor_skip(command, 1);
        if (ret->size > 0)
            return true;
    }
    return false;
}

static bool is_lead(struct cursor word)
{
    static const char *const words[] = {"!",  "{",     "do",   "elif", "else", "env",   "exec",
                                        "if", "nohup", "sudo", "then", "time", "until", "while"};

    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (cursor_equals(word, words[i]))
            return true;
    return memchr(word.data, '=', word.size);
}

struct cursor command_without_lead(struct cursor piece)
{
    for (struct cursor rest = piece, word;
         cursor_until(&rest, cursor_of_string(" "), &word) && is_lead(word);)
        piece = rest;
    return piece;
}

void path_add_normal(struct buffer *out, struct cursor path)
{
    bool ends_in_slash = path.size > 0 && path.data[path.size - 1] == '/';

    for (struct cursor name; cursor_field(&path, '/', &name);) {
        if (cursor_equals(name, "..")) {
            const char *slash = memrchr(buffer_text(out), '/', out->size);

            buffer_truncate(out, slash ? (size_t)(slash - buffer_text(out)) : 0);
        } else if (name.size > 0 && !cursor_equals(name, ".")) {
            buffer_add_text(out, "/");
            buffer_add_cursor(out, name);
        }
    }
    if (ends_in_slash || out->size == 0)
        buffer_add_text(out, "/");
}

void url_path_add_normal(struct buffer *out, struct cursor path)
{
    _auto_buffer_ struct buffer plain = {0};
    bool is_in_parameters = false;

    for (uint8_t c; cursor_u8(&path, &c) && c != '#';) {
        struct cursor rest = path;
        char digits[3] = "";

        if (c == '%' && cursor_copy(&rest, digits, 2) && isxdigit((uint8_t)digits[0]) &&
            isxdigit((uint8_t)digits[1])) {
            c = (uint8_t)strtol(digits, NULL, 16);
            path = rest;
        }
        if (c == '\\')
            c = '/';
        is_in_parameters = c == ';' || c == 0 || (is_in_parameters && c != '/');
        if (!is_in_parameters)
            buffer_add_u8(&plain, c);
    }
    path_add_normal(out, buffer_cursor(&plain));
}
