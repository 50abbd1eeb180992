#pragma once

#include "base/cursor.h"

/* Defines `struct cursor function(void)`, giving the bytes of a file that the build names. A NUL follows
 * them. */
#define EMBED_FILE(function, path)                                                                           \
    __asm__(".pushsection .rodata\n" #function "_start:\n"                                                   \
            ".incbin \"" path "\"\n" #function "_end:\n"                                                     \
            ".byte 0\n"                                                                                      \
            ".popsection");                                                                                  \
    extern const uint8_t function##_start[] __attribute__((visibility("hidden")));                           \
    extern const uint8_t function##_end[] __attribute__((visibility("hidden")));                             \
    struct cursor function(void)                                                                             \
    {                                                                                                        \
        return cursor_of(function##_start, (uintptr_t)function##_end - (uintptr_t)function##_start);         \
    }
