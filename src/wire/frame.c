#include "wire/frame.h"

void frame_header_write(struct frame_header header, uint8_t ret[FRAME_HEADER_SIZE])
{
    uint32_t words[] = {htole32(header.type | (uint32_t)header.kind << 8), htole32(header.call),
                        htole32(header.size)};

    memcpy(ret, words, FRAME_HEADER_SIZE);
}

void frame_write(struct buffer *out, uint8_t type, uint8_t kind, uint32_t call, struct cursor payload)
{
    uint8_t header[FRAME_HEADER_SIZE];

    frame_header_write((struct frame_header){type, kind, call, (uint32_t)payload.size}, header);
    buffer_add(out, header, sizeof header);
    buffer_add_cursor(out, payload);
    buffer_add_u8(out, FRAME_TRAILER);
}

int frame_header_parse(struct cursor *in, struct frame_header *ret)
{
    struct cursor c = *in;
    struct frame_header header;

    if (!cursor_u8(&c, &header.type) || !cursor_u8(&c, &header.kind) || !cursor_skip(&c, 2) ||
        !cursor_u32(&c, &header.call) || !cursor_u32(&c, &header.size))
        return -EAGAIN;
    if (header.size > FRAME_PAYLOAD_MAX)
        return -EMSGSIZE;
    *in = c;
    *ret = header;
    return 0;
}

int frame_parse(struct cursor *in, struct frame *ret)
{
    for (;;) {
        while (in->size > 0 && in->data[0] == 0)
            cursor_skip(in, 1);

        struct cursor c = *in;
        struct frame frame;
        uint8_t trailer;
        int r = frame_header_parse(&c, &frame.header);
        if (r < 0)
            return r;
        if (!cursor_slice(&c, frame.header.size, &frame.payload) || !cursor_u8(&c, &trailer))
            return -EAGAIN;
        *in = c;
        if (trailer == FRAME_TRAILER) {
            *ret = frame;
            return 0;
        }
    }
}
