#include "base/typed.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"

#include <fcntl.h>

int typed_file_read(const char *what, const char *path, size_t limit, struct buffer *out, struct error *err)
{
    char size[SIZE_TEXT_SIZE];

    /* It may be a socket, which cannot be opened by that name. */
    int r = text_equal(path, "/dev/stdin") ? fd_read_all(STDIN_FILENO, limit, out)
                                           : file_read(AT_FDCWD, path, limit, out);

    if (r == -EFBIG)
        return error_set(err, r, "the %s %s is larger than %s", what, path, units_format_size(limit, size));
    if (r < 0)
        return error_system(err, r, "read the %s %s", what, path);
    if (strlen(buffer_text(out)) != out->size)
        return error_set(err, -EINVAL, "%s holds NUL bytes, as UTF-16 does: save it as UTF-8", path);
    return 0;
}

void typed_take_line(struct cursor *text, struct buffer *out)
{
    size_t length = 0;

    while (length < text->size && text->data[length] != '\n' && text->data[length] != '\r')
        length++;

    struct cursor line = cursor_take(text, length);
    cursor_accept(text, "\r");
    cursor_accept(text, "\n");
    /* Editors and web pages leave no-break spaces and byte order marks. */
    while (line.size > 0) {
        if (cursor_accept(&line, "\xC2\xA0"))
            buffer_add_u8(out, ' ');
        else if (!cursor_accept(&line, "\xEF\xBB\xBF"))
            buffer_add_cursor(out, cursor_take(&line, 1));
    }
}

char *typed_value(const char *written)
{
    struct cursor value = cursor_of_string(written), inside;

    if ((cursor_accept(&value, "\"") || cursor_accept(&value, "'")) &&
        cursor_until(&value, cursor_of(written, 1), &inside)) {
        value = cursor_trim(value);
        if (value.size == 0 || cursor_accept(&value, "#"))
            return xmemdup(inside.data, inside.size);
    }
    value = cursor_of_string(written);
    /* A comment may hold the other kind of start. */
    if (cursor_until(&value, cursor_of_string(" #"), &inside))
        value = cursor_trim(inside);
    if (cursor_until(&value, cursor_of_string("\t#"), &inside))
        value = cursor_trim(inside);
    return xmemdup(value.data, value.size);
}
