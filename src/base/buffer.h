/* Growing bytes, always followed by a NUL. A zeroed buffer is empty. */
#pragma once

#include "base/cleanup.h"
#include "base/cursor.h"

struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

#define _auto_buffer_ _auto_(buffer_free)

void buffer_free(struct buffer *b);
/* The same, for secrets. */
void buffer_wipe(struct buffer *b);
/* Makes room for `size` more bytes and returns where they go. buffer_commit() then counts those written. */
uint8_t *buffer_reserve(struct buffer *b, size_t size);
void buffer_commit(struct buffer *b, size_t size);
void buffer_truncate(struct buffer *b, size_t size);
void buffer_drop_front(struct buffer *b, size_t size);

void buffer_add(struct buffer *b, const void *data, size_t size);
void buffer_add_cursor(struct buffer *b, struct cursor bytes);
void buffer_add_text(struct buffer *b, const char *text);
_printf_(2, 3) void buffer_printf(struct buffer *b, const char *format, ...);

/* The counterparts of the cursor's readers. */
void buffer_add_u8(struct buffer *b, uint8_t value);
void buffer_add_be16(struct buffer *b, uint16_t value);
void buffer_add_u32(struct buffer *b, uint32_t value);
void buffer_add_u64(struct buffer *b, uint64_t value);
void buffer_add_blob(struct buffer *b, struct cursor bytes);
void buffer_add_string(struct buffer *b, const char *text);
#define buffer_printf_string(b, ...) (buffer_printf(b, __VA_ARGS__), buffer_add_u8(b, 0))

/* Hands the bytes over as a string to free(), and leaves the buffer empty. */
char *buffer_take_text(struct buffer *b);

static inline const char *buffer_text(const struct buffer *b)
{
    return b->data ? (const char *)b->data : "";
}

static inline struct cursor buffer_cursor(const struct buffer *b)
{
    return cursor_of(buffer_text(b), b->size);
}
