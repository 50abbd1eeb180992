#include "http/envelope.h"

int envelope_parse(struct cursor *in, size_t size_max, struct envelope *ret)
{
    struct cursor c = *in;
    struct envelope envelope;
    uint32_t size;

    if (!cursor_u8(&c, &envelope.flags) || !cursor_be32(&c, &size))
        return -EAGAIN;
    if (size > size_max)
        return -EMSGSIZE;
    if (!cursor_slice(&c, size, &envelope.message))
        return -EAGAIN;
    *in = c;
    *ret = envelope;
    return 0;
}

size_t envelope_begin(struct buffer *out, uint8_t flags)
{
    buffer_add_u8(out, flags);
    buffer_add_u32(out, 0);
    return out->size;
}

void envelope_end(struct buffer *out, size_t begun_at)
{
    uint32_t size = htobe32((uint32_t)(out->size - begun_at));

    memcpy(out->data + begun_at - sizeof size, &size, sizeof size);
}
