#include "wire/side.h"

void order_encode(struct buffer *out, const struct order *order)
{
    buffer_add_u64(out, order->unix_ms);
    buffer_add_u64(out, order->memory);
    buffer_add_u64(out, order->pids);
    buffer_add_u64(out, order->filesystem_size);
    buffer_add_u8(out, order->is_copy);
    buffer_add_u8(out, order->is_original);
    buffer_add(out, order->entropy, sizeof order->entropy);
    buffer_add_blob(out, order->trees);
}

bool order_decode(struct cursor in, struct order *ret)
{
    uint8_t is_copy, is_original;

    if (!cursor_u64(&in, &ret->unix_ms) || !cursor_u64(&in, &ret->memory) || !cursor_u64(&in, &ret->pids) ||
        !cursor_u64(&in, &ret->filesystem_size) || !cursor_u8(&in, &is_copy) || !cursor_u8(&in, &is_original))
        return false;
    ret->is_copy = is_copy;
    ret->is_original = is_original;
    return cursor_copy(&in, ret->entropy, sizeof ret->entropy) && cursor_blob(&in, &ret->trees);
}

void add_padding(struct buffer *out)
{
    memset(buffer_reserve(out, FRAME_SIZE_MAX), 0, FRAME_SIZE_MAX);
    buffer_commit(out, FRAME_SIZE_MAX);
}

void add_empty_takeover(struct buffer *out)
{
    static const uint8_t hello[FRAME_NONCE_SIZE + sizeof(uint32_t)];

    add_padding(out);
    frame_write(out, FRAME_HELLO, 0, 0, cursor_of(hello, sizeof hello));
}
