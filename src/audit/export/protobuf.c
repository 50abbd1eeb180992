#include "audit/export/protobuf.h"

#define VARINT_SIZE_MAX 10

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5
};

static size_t format_varint(uint64_t value, uint8_t ret[VARINT_SIZE_MAX])
{
    size_t size = 0;

    for (; value >= 0x80; value >>= 7)
        ret[size++] = (uint8_t)(value | 0x80);
    ret[size++] = (uint8_t)value;
    return size;
}

static void add_varint(struct buffer *out, uint64_t value)
{
    buffer_commit(out, format_varint(value, buffer_reserve(out, VARINT_SIZE_MAX)));
}

static uint64_t tag_of(unsigned field, enum wire_type type)
{
    return (uint64_t)field << 3 | type;
}

void protobuf_add_varint(struct buffer *out, unsigned field, uint64_t value)
{
    add_varint(out, tag_of(field, WIRE_VARINT));
    add_varint(out, value);
}

void protobuf_add_fixed64(struct buffer *out, unsigned field, uint64_t value)
{
    add_varint(out, tag_of(field, WIRE_FIXED64));
    buffer_add_u64(out, value);
}

void protobuf_add_bytes(struct buffer *out, unsigned field, struct cursor bytes)
{
    add_varint(out, tag_of(field, WIRE_BYTES));
    add_varint(out, bytes.size);
    buffer_add_cursor(out, bytes);
}

void protobuf_add_text(struct buffer *out, unsigned field, const char *text)
{
    protobuf_add_bytes(out, field, cursor_of_string(text));
}

size_t protobuf_begin(struct buffer *out, unsigned field)
{
    add_varint(out, tag_of(field, WIRE_BYTES));
    return out->size;
}

void protobuf_end(struct buffer *out, size_t begun)
{
    uint8_t length[VARINT_SIZE_MAX];
    size_t size = out->size - begun, length_size = format_varint(size, length);

    buffer_reserve(out, length_size);
    memmove(out->data + begun + length_size, out->data + begun, size);
    memcpy(out->data + begun, length, length_size);
    buffer_commit(out, length_size);
}

static bool read_varint(struct cursor *in, uint64_t *ret)
{
    uint8_t byte;

    *ret = 0;
    for (unsigned shift = 0; shift < 64 && cursor_u8(in, &byte); shift += 7) {
        *ret |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Leaves `in` after the field's number, which is a value or a length. */
static bool find(struct cursor *in, uint64_t wanted, uint64_t *ret_number)
{
    for (uint64_t tag; read_varint(in, &tag);) {
        uint64_t type = tag & 7;

        if (type == WIRE_FIXED64 || type == WIRE_FIXED32) {
            cursor_take(in, type == WIRE_FIXED64 ? 8 : 4);
            continue;
        }
        if ((type != WIRE_VARINT && type != WIRE_BYTES) || !read_varint(in, ret_number))
            return false;
        if (tag == wanted)
            return true;
        if (type == WIRE_BYTES)
            cursor_take(in, *ret_number);
    }
    return false;
}

bool protobuf_find_message(struct cursor message, unsigned field, struct cursor *ret)
{
    uint64_t size;

    if (!find(&message, tag_of(field, WIRE_BYTES), &size))
        return false;
    *ret = cursor_take(&message, size);
    return true;
}

bool protobuf_find_varint(struct cursor message, unsigned field, uint64_t *ret)
{
    return find(&message, tag_of(field, WIRE_VARINT), ret);
}
