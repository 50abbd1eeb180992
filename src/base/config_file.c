/* The INI file. inih parses; this feeds it clean lines and turns its verdicts into messages. */
#include "base/config.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <fcntl.h>
#include <ini.h>

#define FILE_SIZE_MAX MIB
#define LINE_SIZE_MAX 8192

struct reading {
    struct config *config;
    struct cursor rest;
    int line;
    struct buffer names_seen; /* each between two newlines */
    int failed_line;
    struct error *err;
};

static void fail_here(struct reading *reading)
{
    reading->failed_line = reading->line;
}

static struct cursor take_line(struct cursor *text)
{
    size_t length = 0;

    while (length < text->size && text->data[length] != '\n' && text->data[length] != '\r')
        length++;

    struct cursor line = cursor_take(text, length);
    cursor_accept(text, "\r");
    cursor_accept(text, "\n");
    return line;
}

/* Editors and web pages leave no-break spaces and byte order marks where nobody can see them. */
static void add_visible(struct buffer *out, struct cursor line)
{
    while (line.size > 0) {
        if (cursor_accept(&line, "\xC2\xA0"))
            buffer_add_u8(out, ' ');
        else if (!cursor_accept(&line, "\xEF\xBB\xBF"))
            buffer_add_cursor(out, cursor_take(&line, 1));
    }
}

static char *next_line(char *to, int size, void *argument)
{
    struct reading *reading = argument;
    _auto_buffer_ struct buffer visible = {0};

    if (reading->rest.size == 0 || reading->failed_line)
        return NULL;
    reading->line++;
    add_visible(&visible, take_line(&reading->rest));

    /* Untrimmed, inih would take an indented line as more of the value above. */
    struct cursor line = cursor_trim(buffer_cursor(&visible));
    if (cursor_accept(&line, "#") || cursor_accept(&line, ";"))
        line.size = 0;
    if (line.size + 2 > (size_t)size) {
        error_write(reading->err, -EINVAL, "the line is longer than %d bytes", size - 2);
        fail_here(reading);
        return NULL;
    }
    to[line.size] = '\0';
    cursor_copy(&line, to, line.size);
    return to;
}

static char *plain_value(const char *written)
{
    struct cursor value = cursor_of_string(written), inside;

    if ((cursor_accept(&value, "\"") || cursor_accept(&value, "'")) &&
        cursor_until(&value, cursor_of(written, 1), &inside)) {
        value = cursor_trim(value);
        if (value.size == 0 || cursor_accept(&value, "#"))
            return xmemdup(inside.data, inside.size);
    }
    value = cursor_of_string(written);
    if (cursor_until(&value, cursor_of_string(" #"), &inside) ||
        cursor_until(&value, cursor_of_string("\t#"), &inside))
        value = cursor_trim(inside);
    return xmemdup(value.data, value.size);
}

static int on_setting(void *argument, const char *section, const char *key, const char *written)
{
    struct reading *reading = argument;
    struct cursor trimmed = cursor_trim(cursor_of_string(section));
    _auto_free_ char *name =
        xasprintf("%.*s%s%s", (int)trimmed.size, trimmed.data, trimmed.size ? "." : "", key);
    _auto_free_ char *marked = xasprintf("\n%s\n", name);
    _auto_free_ char *value = plain_value(written);

    if (strcasestr(buffer_text(&reading->names_seen), marked)) {
        error_write(reading->err, -EINVAL, "%s is set a second time: keep one", name);
        fail_here(reading);
    } else if (config_set(reading->config, name, value, reading->err) < 0) {
        fail_here(reading);
    }
    buffer_add_text(&reading->names_seen, marked);
    return !reading->failed_line;
}

int config_read_file(struct config *config, const char *path, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};
    int r = file_read(AT_FDCWD, path, FILE_SIZE_MAX, &text);

    if (r < 0)
        return error_system(err, r, "read the config file %s", path);
    if (strlen(buffer_text(&text)) != text.size)
        return error_set(err, -EINVAL, "%s holds NUL bytes, as UTF-16 does: save it as UTF-8", path);

    /* Debian and Ubuntu build inih with its options as variables. */
    ini_max_line = LINE_SIZE_MAX;

    struct reading reading = {.config = config, .rest = buffer_cursor(&text), .err = err};
    int bad_line = ini_parse_stream(next_line, &reading, on_setting, &reading);
    buffer_free(&reading.names_seen);
    if (bad_line != 0 && bad_line != reading.failed_line)
        return error_set(err, -EINVAL, "%s:%d: the line is neither \"[section]\" nor \"key = value\"", path,
                         bad_line);
    if (!reading.failed_line)
        return 0;
    error_prepend(err, "%s:%d", path, reading.failed_line);
    return -EINVAL;
}
