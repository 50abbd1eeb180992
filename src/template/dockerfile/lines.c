#include "template/dockerfile/lines.h"

#include "base/text.h"
#include "template/dockerfile/words.h"

#define LINE_SIZE_MAX (128 * KIB) /* what the kernel takes as one argument */

enum directive {
    DIRECTIVE_SYNTAX,
    DIRECTIVE_ESCAPE,
    DIRECTIVE_CHECK,
    DIRECTIVE_NONE
};

static const char *const directive_names[] = {"syntax", "escape", "check"};

static bool read_physical(struct lines *lines, struct cursor *ret)
{
    if (!cursor_field(&lines->rest, lines->line_end, ret))
        return false;
    while (ret->size > 0 && ret->data[ret->size - 1] == '\r')
        ret->size--;
    lines->last++;
    return true;
}

static int check_encoding(struct lines *lines, struct cursor line, struct error *err)
{
    uint32_t c = 1;

    while (c != 0 && utf8_next(&line, &c))
        ;
    if (c != 0 && line.size == 0)
        return 0;
    lines->start = lines->last;
    if (c == 0)
        return error_set(err, -EINVAL, "there is a NUL byte: remove it, and save the Dockerfile as UTF-8");
    return error_set(err, -EINVAL, "the byte 0x%02X is not UTF-8: save the Dockerfile as UTF-8",
                     line.data[0]);
}

static enum directive directive_in(struct cursor line, struct cursor *ret_value)
{
    enum directive directive = 0;
    struct cursor name;

    line = words_trim(line);
    if (!cursor_accept(&line, "#") || !cursor_until(&line, cursor_of_string("="), &name))
        return DIRECTIVE_NONE;
    *ret_value = words_trim(line);
    while (directive < DIRECTIVE_NONE && !words_equal_nocase(words_trim(name), directive_names[directive]))
        directive++;
    return ret_value->size > 0 ? directive : DIRECTIVE_NONE;
}

static bool is_dockers_syntax(struct cursor image)
{
    cursor_accept(&image, "docker.io/");
    if (!cursor_accept(&image, "docker/dockerfile"))
        return false;
    cursor_accept(&image, "-upstream");
    return image.size == 0 || cursor_accept(&image, ":") || cursor_accept(&image, "@");
}

static int read_directives(struct lines *lines, struct error *err)
{
    bool seen[DIRECTIVE_NONE] = {0};
    struct cursor line, value;
    enum directive directive;

    for (struct lines ahead = *lines;
         read_physical(&ahead, &line) && (directive = directive_in(line, &value)) != DIRECTIVE_NONE;) {
        lines->start = ahead.last;
        if (seen[directive])
            return error_set(err, -EINVAL, "a second %s directive: keep one", directive_names[directive]);
        seen[directive] = true;
        if (directive == DIRECTIVE_SYNTAX && !is_dockers_syntax(value))
            return error_set(err, -EINVAL, "the syntax %.*s is not supported: use docker/dockerfile",
                             SHOWN(value));
        if (directive != DIRECTIVE_ESCAPE)
            continue;
        if (!cursor_equals(value, "\\") && !cursor_equals(value, "`"))
            return error_set(err, -EINVAL, "the escape character cannot be %.*s: use \\ or `", SHOWN(value));
        lines->escape = (char)value.data[0];
    }
    return 0;
}

static bool is_utf16(struct cursor text)
{
    uint16_t first, second;

    if (!cursor_be16(&text, &first) || !cursor_be16(&text, &second))
        return false;
    return first == 0xFFFE || first == 0xFEFF || ((first | second) & 0xFF) == 0 || (first | second) >> 8 == 0;
}

int lines_open(struct cursor text, struct lines *ret, struct error *err)
{
    *ret = (struct lines){.rest = text, .start = 1, .escape = '\\'};
    if (is_utf16(text))
        return error_set(err, -EINVAL, "the Dockerfile is UTF-16: save it as UTF-8");
    ret->line_end = text_line_end(text);
    cursor_accept(&ret->rest, "\xEF\xBB\xBF");
    return read_directives(ret, err);
}

/* An escape character at the end continues the line, unless another stands before it. */
static bool cut_continuation(struct cursor *line, char escape)
{
    size_t size = line->size;

    while (size > 0 && (line->data[size - 1] == ' ' || line->data[size - 1] == '\t'))
        size--;
    if (size == 0 || line->data[size - 1] != (uint8_t)escape ||
        (size > 1 && line->data[size - 2] == (uint8_t)escape))
        return false;
    line->size = size - 1;
    return true;
}

int lines_next(struct lines *lines, struct buffer *out, struct error *err)
{
    buffer_truncate(out, 0);
    for (struct cursor line; read_physical(lines, &line);) {
        struct cursor content = words_trim(line);

        if (content.size == 0 || cursor_accept(&content, "#"))
            continue;
        if (out->size == 0)
            lines->start = lines->last;

        int r = check_encoding(lines, line, err);
        if (r < 0)
            return r;

        bool goes_on = cut_continuation(&line, lines->escape);
        buffer_add_cursor(out, line);
        if (out->size >= LINE_SIZE_MAX)
            return error_set(err, -E2BIG, "the instruction is longer than %llu KiB: COPY a file instead",
                             LINE_SIZE_MAX / KIB);
        if (!goes_on)
            break;
    }
    return words_trim(buffer_cursor(out)).size > 0;
}

int lines_read_heredoc(struct lines *lines, const char *name, bool strips_tabs, struct buffer *out,
                       struct error *err)
{
    size_t name_size = strlen(name);

    for (struct cursor line; read_physical(lines, &line);) {
        int r = check_encoding(lines, line, err);
        if (r < 0)
            return r;
        while (strips_tabs && cursor_accept(&line, "\t"))
            ;
        if (line.size == name_size && cursor_equals(line, name))
            return 0;
        buffer_add_cursor(out, line);
        buffer_add_u8(out, '\n');
    }
    return error_set(err, -EINVAL, "the heredoc never ends: add a line that holds only %.100s", name);
}
