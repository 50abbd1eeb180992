#include "base/log.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

static const char *const names[] = {"debug", "info", "warn", "error"};
static const char *process = "hutch";
static enum log_level threshold = LOG_LEVEL_INFO;

const char *log_level_name(enum log_level level)
{
    return names[level];
}

bool log_level_parse(const char *name, enum log_level *ret)
{
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (strcasecmp(name, names[i]) == 0) {
            *ret = (enum log_level)i;
            return true;
        }
    }
    return false;
}

void log_start(const char *process_name, enum log_level least)
{
    process = process_name;
    threshold = least;
}

void log_write(enum log_level level, const char *format, ...)
{
    _auto_buffer_ struct buffer line = {0};
    char message[1024], now[RFC3339_SIZE];
    va_list arguments;

    if (level < threshold)
        return;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    rfc3339_format(clock_unix_ms(), now);
    buffer_printf(&line, "%s %-5s %s: ", now, names[level], process);
    text_add_printable(&line, cursor_of_string(message));
    buffer_add_u8(&line, '\n');
    fd_write_all(STDERR_FILENO, line.data, line.size);
}
