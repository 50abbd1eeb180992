#include "http/multipart.h"

#include "base/list.h"
#include "base/text.h"

#include <stdio.h>
#include <strings.h>

#define BOUNDARY_SIZE_MAX 200
#define PART_HEAD_SIZE_MAX (16 * KIB)

/* A quote or a line end in a name is written as %XX, and Python does so with all control characters. */
static bool accept_escaped_character(struct cursor *c, bool is_web_form, uint8_t *ret)
{
    char escape[4];

    for (uint8_t candidate = 1; c->size > 0 && c->data[0] == '%' && candidate <= '"'; candidate++) {
        snprintf(escape, sizeof escape, "%%%02X", candidate);
        if ((strchr("\"\r\n", candidate) || (candidate < ' ' && !is_web_form)) && cursor_accept(c, escape)) {
            *ret = candidate;
            return true;
        }
    }
    return false;
}

static void read_value(struct cursor *c, bool is_web_form, struct buffer *out)
{
    struct cursor token = {0};
    uint8_t byte;

    if (!cursor_accept(c, "\"")) {
        cursor_field(c, ';', &token);
        buffer_add_cursor(out, cursor_trim(token));
        return;
    }
    for (;;) {
        if (!is_web_form && cursor_accept(c, "\\\\"))
            byte = '\\';
        else if (!is_web_form && c->size > 2 &&
                 cursor_accept(c, "\\\"")) /* At the very end it is a backslash and the closing quote. */
            byte = '"';
        else if (!accept_escaped_character(c, is_web_form, &byte) && (!cursor_u8(c, &byte) || byte == '"'))
            break;
        buffer_add_u8(out, byte);
    }
    cursor_field(c, ';', &token);
}

/* Finds a parameter in a value such as: form-data; name="file"; filename="a.txt" */
static void find_parameter(const char *header_value, const char *wanted, bool is_web_form, struct buffer *out)
{
    struct cursor c = cursor_of_string(header_value), name;

    cursor_field(&c, ';', &name);
    while (cursor_field(&c, '=', &name)) {
        name = cursor_trim(name);
        read_value(&c, is_web_form, out);
        if (name.size == strlen(wanted) && strncasecmp((const char *)name.data, wanted, name.size) == 0)
            return;
        buffer_truncate(out, 0);
    }
}

static int refill(struct multipart *form, struct error *err)
{
    int r = form->unread.size > 0 ? 1 : source_next(form->body, &form->unread, err);

    return r == 0 ? error_set(err, -EINVAL, "the multipart body ends before its closing boundary") : r;
}

/* The length of the longest end of `bytes` that could be the start of the delimiter. */
static size_t possible_delimiter_start(struct cursor bytes, struct cursor delimiter)
{
    for (size_t size = MIN_OF(bytes.size, delimiter.size - 1); size > 0; size--)
        if (memcmp(bytes.data + bytes.size - size, delimiter.data, size) == 0)
            return size;
    return 0;
}

/* Goes on with a delimiter that began in the last piece. Returns the bytes that turned out to be content. */
static struct cursor resume_delimiter(struct multipart *form)
{
    struct cursor missing = buffer_cursor(&form->delimiter), held = cursor_take(&missing, form->matched);
    size_t size = MIN_OF(missing.size, form->unread.size);

    /* Only its first byte is a CR, so no other match can start inside the held bytes. */
    if (memcmp(form->unread.data, missing.data, size) != 0) {
        form->matched = 0;
        return held;
    }
    cursor_skip(&form->unread, size);
    form->matched += size;
    if (size == missing.size) {
        form->matched = 0;
        form->in_part = false;
    }
    return (struct cursor){0};
}

static int part_next(struct source *source, struct cursor *ret, struct error *err)
{
    struct multipart *form = container_of(source, struct multipart, part);
    struct cursor delimiter = buffer_cursor(&form->delimiter), content = {0};

    while (content.size == 0) {
        if (!form->in_part)
            return 0;

        int r = refill(form, err);
        if (r < 0)
            return r;
        if (form->matched > 0) {
            content = resume_delimiter(form);
        } else if (cursor_until(&form->unread, delimiter, &content)) {
            form->in_part = false;
        } else {
            form->matched = possible_delimiter_start(form->unread, delimiter);
            content = cursor_take(&form->unread, form->unread.size - form->matched);
            cursor_skip(&form->unread, form->matched);
        }
    }
    *ret = content;
    return 1;
}

int multipart_init(struct multipart *form, const char *content_type, struct source *body, struct error *err)
{
    _auto_buffer_ struct buffer boundary = {0};

    find_parameter(content_type, "boundary", true, &boundary);
    if (boundary.size == 0 || boundary.size > BOUNDARY_SIZE_MAX || strchr(buffer_text(&boundary), '\r'))
        return error_set(err, -EINVAL, "Content-Type names no usable multipart boundary, of up to %d bytes",
                         BOUNDARY_SIZE_MAX);

    /* The preamble is read as a part, and the first delimiter needs no line end before it. */
    *form = (struct multipart){.part = {part_next}, .body = body, .in_part = true, .matched = 2};
    form->is_web_form = text_after(buffer_text(&boundary), "--");
    buffer_printf(&form->delimiter, "\r\n--%s", buffer_text(&boundary));
    return 0;
}

void multipart_free(struct multipart *form)
{
    buffer_free(&form->delimiter);
    buffer_free(&form->name);
    buffer_free(&form->filename);
}

/* Reads from the end of a delimiter to the blank line. Returns 0 if the delimiter was the last. */
static int read_part_head(struct multipart *form, struct buffer *head, struct error *err)
{
    while (head->size < 4 || memcmp(head->data + head->size - 4, "\r\n\r\n", 4) != 0) {
        if (cursor_equals(buffer_cursor(head), "--"))
            return 0;
        if (head->size >= PART_HEAD_SIZE_MAX)
            return error_set(err, -EINVAL, "the headers of a multipart part are larger than 16 KiB");

        int r = refill(form, err);
        if (r < 0)
            return r;
        buffer_add_cursor(head, cursor_take(&form->unread, 1));
    }
    if (strlen(buffer_text(head)) != head->size)
        return error_set(err, -EINVAL, "the headers of a multipart part hold a NUL");
    return 1;
}

int multipart_next_part(struct multipart *form, struct error *err)
{
    _auto_buffer_ struct buffer head = {0};
    struct cursor skipped, line;
    int r;

    do
        r = part_next(&form->part, &skipped, err);
    while (r > 0);
    if (r < 0 || (r = read_part_head(form, &head, err)) <= 0)
        return r;

    buffer_truncate(&form->name, 0);
    buffer_truncate(&form->filename, 0);
    for (struct cursor lines = buffer_cursor(&head); cursor_until(&lines, cursor_of_string("\r\n"), &line);) {
        _auto_buffer_ struct buffer text = {0};

        buffer_add_cursor(&text, line);
        if (text_after_nocase(buffer_text(&text), "Content-Disposition:")) {
            find_parameter(buffer_text(&text), "name", form->is_web_form, &form->name);
            find_parameter(buffer_text(&text), "filename", form->is_web_form, &form->filename);
            break;
        }
    }
    form->in_part = true;
    return 1;
}
