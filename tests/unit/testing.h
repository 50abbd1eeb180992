#pragma once

#include "base/buffer.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define assert_contains(text, part)                                                                          \
    do {                                                                                                     \
        if (!strstr(text, part))                                                                             \
            fail_msg("\"%s\" does not contain \"%s\"", text, part);                                          \
    } while (0)

static inline void assert_same_bytes(struct cursor a, struct cursor b)
{
    assert_int_equal(a.size, b.size);
    if (a.size > 0)
        assert_memory_equal(a.data, b.data, a.size);
}

/* Seeded, so that a failure comes again. */
static inline size_t random_below(size_t limit)
{
    static uint64_t state = 0x9E3779B97F4A7C15;

    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return limit > 0 ? (size_t)(state >> 16) % limit : 0;
}

static inline void add_random(struct buffer *out, size_t size)
{
    while (size-- > 0)
        buffer_add_u8(out, (uint8_t)random_below(256));
}

/* Drawing from few bytes makes near misses of a pattern likely. */
static inline void add_random_from(struct buffer *out, size_t size, const char *alphabet)
{
    while (size-- > 0)
        buffer_add_u8(out, (uint8_t)alphabet[random_below(strlen(alphabet))]);
}

static inline void damage(struct buffer *bytes)
{
    for (size_t i = 1 + random_below(4); i > 0; i--)
        bytes->data[random_below(bytes->size)] = (uint8_t)random_below(256);
}
