#include "base/buffer.h"

#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>

void buffer_free(struct buffer *b)
{
    free(b->data);
    *b = (struct buffer){0};
}

void buffer_wipe(struct buffer *b)
{
    if (b->data)
        explicit_bzero(b->data, b->capacity);
    buffer_free(b);
}

uint8_t *buffer_reserve(struct buffer *b, size_t size)
{
    if (size > SIZE_MAX / 4 - b->size)
        abort();

    size_t needed = b->size + size + 1;
    if (needed > b->capacity || !b->data) {
        b->capacity = MAX_OF(needed, MAX_OF(b->capacity * 2, (size_t)128));
        b->data = xrealloc(b->data, b->capacity);
        b->data[b->size] = '\0';
    }
    return b->data + b->size;
}

void buffer_commit(struct buffer *b, size_t size)
{
    if (size >= b->capacity - b->size)
        abort();
    b->size += size;
    b->data[b->size] = '\0';
}

void buffer_truncate(struct buffer *b, size_t size)
{
    if (size >= b->size)
        return;
    b->size = size;
    b->data[size] = '\0';
}

void buffer_drop_front(struct buffer *b, size_t size)
{
    size = MIN_OF(size, b->size);
    if (size == 0)
        return;
    memmove(b->data, b->data + size, b->size - size);
    buffer_truncate(b, b->size - size);
}

void buffer_add(struct buffer *b, const void *data, size_t size)
{
    if (size == 0)
        return;
    memcpy(buffer_reserve(b, size), data, size);
    buffer_commit(b, size);
}

void buffer_add_cursor(struct buffer *b, struct cursor bytes)
{
    buffer_add(b, bytes.data, bytes.size);
}

void buffer_add_text(struct buffer *b, const char *text)
{
    buffer_add(b, text, strlen(text));
}

void buffer_printf(struct buffer *b, const char *format, ...)
{
    for (size_t room = 120;;) {
        char *to = (char *)buffer_reserve(b, room);
        va_list arguments;

        va_start(arguments, format);
        int length = vsnprintf(to, room + 1, format, arguments);
        va_end(arguments);
        if (length < 0)
            abort();
        if ((size_t)length <= room) {
            buffer_commit(b, (size_t)length);
            return;
        }
        room = (size_t)length;
    }
}

void buffer_add_u8(struct buffer *b, uint8_t value)
{
    buffer_add(b, &value, sizeof value);
}

void buffer_add_be16(struct buffer *b, uint16_t value)
{
    value = htobe16(value);
    buffer_add(b, &value, sizeof value);
}

void buffer_add_u32(struct buffer *b, uint32_t value)
{
    value = htole32(value);
    buffer_add(b, &value, sizeof value);
}

void buffer_add_u64(struct buffer *b, uint64_t value)
{
    value = htole64(value);
    buffer_add(b, &value, sizeof value);
}

void buffer_add_blob(struct buffer *b, struct cursor bytes)
{
    buffer_add_u32(b, (uint32_t)bytes.size);
    buffer_add_cursor(b, bytes);
}

void buffer_add_string(struct buffer *b, const char *text)
{
    buffer_add(b, text, strlen(text) + 1);
}

char *buffer_take_text(struct buffer *b)
{
    char *text = b->data ? (char *)b->data : xstrdup("");

    *b = (struct buffer){0};
    return text;
}
