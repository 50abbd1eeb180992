/* A bounds-checked view of bytes. A read that does not fit returns false and consumes nothing. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *data;
    size_t size;
};

static inline struct cursor cursor_of(const void *data, size_t size)
{
    return (struct cursor){data, size};
}

static inline struct cursor cursor_of_string(const char *text)
{
    return cursor_of(text, strlen(text));
}

static inline bool cursor_skip(struct cursor *c, size_t size)
{
    if (size > c->size)
        return false;
    if (size > 0)
        c->data += size;
    c->size -= size;
    return true;
}

static inline bool cursor_slice(struct cursor *c, size_t size, struct cursor *ret)
{
    struct cursor slice = cursor_of(c->data, size);

    if (!cursor_skip(c, size))
        return false;
    *ret = slice;
    return true;
}

/* Takes the first `limit` bytes, or all if there are fewer. */
static inline struct cursor cursor_take(struct cursor *c, size_t limit)
{
    struct cursor slice = cursor_of(c->data, limit < c->size ? limit : c->size);

    cursor_skip(c, slice.size);
    return slice;
}

static inline bool cursor_copy(struct cursor *c, void *to, size_t size)
{
    if (size > c->size)
        return false;
    if (size > 0)
        memcpy(to, c->data, size);
    return cursor_skip(c, size);
}

static inline bool cursor_u8(struct cursor *c, uint8_t *ret)
{
    return cursor_copy(c, ret, sizeof *ret);
}

static inline bool cursor_u32(struct cursor *c, uint32_t *ret)
{
    if (!cursor_copy(c, ret, sizeof *ret))
        return false;
    *ret = le32toh(*ret);
    return true;
}

static inline bool cursor_u64(struct cursor *c, uint64_t *ret)
{
    if (!cursor_copy(c, ret, sizeof *ret))
        return false;
    *ret = le64toh(*ret);
    return true;
}

static inline bool cursor_be16(struct cursor *c, uint16_t *ret)
{
    if (!cursor_copy(c, ret, sizeof *ret))
        return false;
    *ret = be16toh(*ret);
    return true;
}

static inline bool cursor_be32(struct cursor *c, uint32_t *ret)
{
    if (!cursor_copy(c, ret, sizeof *ret))
        return false;
    *ret = be32toh(*ret);
    return true;
}

/* Reads what buffer_add_blob() wrote. */
static inline bool cursor_blob(struct cursor *c, struct cursor *ret)
{
    struct cursor rest = *c;
    uint32_t size;

    if (!cursor_u32(&rest, &size) || !cursor_slice(&rest, size, ret))
        return false;
    *c = rest;
    return true;
}

/* Reads a NUL-terminated string in place. */
static inline bool cursor_string(struct cursor *c, const char **ret)
{
    const uint8_t *end = c->size > 0 ? memchr(c->data, 0, c->size) : NULL;

    if (!end)
        return false;
    *ret = (const char *)c->data;
    return cursor_skip(c, (size_t)(end - c->data) + 1);
}

static inline bool cursor_equals(struct cursor c, const char *text)
{
    return c.size == strlen(text) && (c.size == 0 || memcmp(c.data, text, c.size) == 0);
}

/* Consumes `prefix` if the bytes start with it. */
static inline bool cursor_accept(struct cursor *c, const char *prefix)
{
    struct cursor rest = *c;

    if (!cursor_equals(cursor_take(&rest, strlen(prefix)), prefix))
        return false;
    *c = rest;
    return true;
}

/* Takes what lies before the first `separator`, and consumes both. */
static inline bool cursor_until(struct cursor *c, struct cursor separator, struct cursor *ret)
{
    const uint8_t *at = c->size > 0 ? memmem(c->data, c->size, separator.data, separator.size) : NULL;

    return at && cursor_slice(c, (size_t)(at - c->data), ret) && cursor_skip(c, separator.size);
}

/* Takes the next field of a separated list. The last one needs no separator. */
static inline bool cursor_field(struct cursor *c, char separator, struct cursor *ret)
{
    if (c->size == 0)
        return false;
    if (!cursor_until(c, cursor_of(&separator, 1), ret))
        *ret = cursor_take(c, c->size);
    return true;
}

static inline struct cursor cursor_trim(struct cursor c)
{
    while (cursor_accept(&c, " ") || cursor_accept(&c, "\t"))
        ;
    while (c.size > 0 && c.data[c.size - 1] != 0 && strchr(" \t\r\n", c.data[c.size - 1]))
        c.size--;
    return c;
}
