/* A failing function returns -errno and leaves here what failed. It is reported once, where the request ends.
 */
#pragma once

#include "base/cleanup.h"

#define ERROR_MESSAGE_SIZE 512

struct error {
    int code; /* -errno */
    char message[ERROR_MESSAGE_SIZE];
};

_printf_(3, 4) void error_write(struct error *err, int code, const char *format, ...);
_printf_(3, 4) void error_write_system(struct error *err, int code, const char *format, ...);
_printf_(2, 3) void error_prepend(struct error *err, const char *format, ...);

/* The message is taken as it is. Evaluates to the code. */
#define error_set(err, code, ...)                                                                            \
    ({                                                                                                       \
        int code_ = (code);                                                                                  \
        error_write(err, code_, __VA_ARGS__);                                                                \
        code_;                                                                                               \
    })

/* For a failed system call: "cannot <action>: <strerror>". Evaluates to -errno, which is never 0. */
#define error_errno(err, ...) error_system(err, -errno, __VA_ARGS__)

#define error_system(err, code, ...)                                                                         \
    ({                                                                                                       \
        int code_ = (code);                                                                                  \
        code_ = code_ < 0 ? code_ : -EIO;                                                                    \
        error_write_system(err, code_, __VA_ARGS__);                                                         \
        code_;                                                                                               \
    })
