/* The INI file. inih parses; this feeds it clean lines and turns its verdicts into messages. */
#include "base/config.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/typed.h"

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

static char *next_line(char *to, int size, void *argument)
{
    struct reading *reading = argument;
    _auto_buffer_ struct buffer visible = {0};

    if (reading->rest.size == 0 || reading->failed_line)
        return NULL;
    reading->line++;
    typed_take_line(&reading->rest, &visible);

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

static int on_setting(void *argument, const char *section, const char *key, const char *written)
{
    struct reading *reading = argument;
    struct cursor trimmed = cursor_trim(cursor_of_string(section));
    _auto_free_ char *name =
        xasprintf("%.*s%s%s", (int)trimmed.size, trimmed.data, trimmed.size ? "." : "", key);
    _auto_free_ char *marked = xasprintf("\n%s\n", name);
    _auto_free_ char *value = typed_value(written);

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

    if (typed_file_read("config file", path, FILE_SIZE_MAX, &text, err) < 0)
        return err->code;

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
