#include "cli/cli.h"

#include "base/error.h"
#include "base/text.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>

_printf_(1, 0) static void report(const char *format, va_list arguments)
{
    _auto_buffer_ struct buffer line = {0};
    char message[2 * ERROR_MESSAGE_SIZE];

    vsnprintf(message, sizeof message, format, arguments);
    text_add_printable(&line, cursor_of_string(message));
    fprintf(stderr, "hutch: %s\n", buffer_text(&line));
}

int cli_fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    report(format, arguments);
    va_end(arguments);
    return EXIT_FAILURE;
}

int cli_wrong_call(const char *usage, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    report(format, arguments);
    va_end(arguments);
    fprintf(stderr, "%.*s\n", (int)strcspn(usage, "\n"), usage);
    return EXIT_WRONG_CALL;
}

int cli_bad_option(const char *usage, int result, char **argv)
{
    if (result == ':')
        return cli_wrong_call(usage, "%s needs a value", argv[optind - 1]);
    if (optopt && !text_after(argv[optind - 1], "--"))
        return cli_wrong_call(usage, "unknown option -%c", optopt);
    return cli_wrong_call(usage, "unknown option %s", argv[optind - 1]);
}
