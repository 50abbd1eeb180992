/* Scope-bound ownership. A destructor named in _auto_() takes a pointer to the variable. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define MIN_OF(a, b) ((a) < (b) ? (a) : (b))
#define MAX_OF(a, b) ((a) > (b) ? (a) : (b))

#define KIB 1024ULL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define _auto_(destructor) __attribute__((cleanup(destructor)))
#define _auto_close_ _auto_(close_fd)
#define _auto_free_ _auto_(free_pointer)
#define _printf_(format_index, first_argument) __attribute__((format(printf, format_index, first_argument)))

/* Keeps errno, so that it may run between a failed call and its report. */
static inline void close_fd(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline void free_pointer(void *variable)
{
    free(*(void **)variable);
}

static inline int take_fd(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}

#define take_pointer(variable)                                                                               \
    ({                                                                                                       \
        __typeof__(*(variable)) taken_ = *(variable);                                                        \
        *(variable) = NULL;                                                                                  \
        taken_;                                                                                              \
    })
