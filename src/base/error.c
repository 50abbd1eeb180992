#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_write(struct error *err, int code, const char *format, ...)
{
    va_list arguments;

    err->code = code;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
}

void error_write_system(struct error *err, int code, const char *format, ...)
{
    char action[ERROR_MESSAGE_SIZE - 100]; /* A long path must not push the cause out. */
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(action, sizeof action, format, arguments);
    va_end(arguments);
    error_write(err, code, "cannot %s: %s", action, strerror(-code));
}

void error_prepend(struct error *err, const char *format, ...)
{
    struct error cause = *err;
    char context[ERROR_MESSAGE_SIZE / 2];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    error_write(err, cause.code, "%s: %s", context, cause.message);
}
