/* One line per message on standard error. Whatever the text holds, it cannot forge a line or drive a
 * terminal. */
#pragma once

#include "base/cleanup.h"

#include <stdbool.h>

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARN,
    LOG_LEVEL_ERROR
};

const char *log_level_name(enum log_level level);
bool log_level_parse(const char *name, enum log_level *ret);

void log_start(const char *process_name, enum log_level least);
_printf_(2, 3) void log_write(enum log_level level, const char *format, ...);

#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_write(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
