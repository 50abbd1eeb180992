#include "sandbox/inbound.h"

#include "base/memory.h"
#include "base/random.h"

#define NONCE_START 0xFF

void inbound_init(struct inbound *inbound)
{
    *inbound = (struct inbound){0};
    random_bytes(inbound->nonce, sizeof inbound->nonce);
    /* A first byte that never recurs lets the search forget what it has passed. */
    for (size_t i = 0; i < sizeof inbound->nonce; i++)
        inbound->nonce[i] = i == 0 ? NONCE_START : inbound->nonce[i] & 0x7F;
}

void inbound_free(struct inbound *inbound)
{
    free(take_pointer(&inbound->frame));
}

static void begin_frame(struct inbound *inbound, struct frame_header header)
{
    inbound->frame = xmalloc(sizeof *inbound->frame + header.size + 1);
    inbound->frame->header = header;
    inbound->frame_size = 0;
}

static bool find_nonce(struct inbound *inbound, struct cursor *bytes)
{
    for (uint8_t byte; cursor_u8(bytes, &byte);) {
        if (byte != inbound->nonce[inbound->nonce_matched]) {
            inbound->nonce_matched = byte == NONCE_START;
        } else if (++inbound->nonce_matched == FRAME_NONCE_SIZE) {
            begin_frame(inbound, (struct frame_header){.type = FRAME_HELLO, .size = sizeof(uint32_t)});
            return true;
        }
    }
    return false;
}

static int read_header(struct inbound *inbound, struct cursor *bytes)
{
    size_t size = MIN_OF(FRAME_HEADER_SIZE - inbound->header_size, bytes->size);
    struct frame_header header;

    cursor_copy(bytes, inbound->header + inbound->header_size, size);
    inbound->header_size += size;

    int r = frame_header_parse(&(struct cursor){inbound->header, inbound->header_size}, &header);
    if (r < 0)
        return r == -EAGAIN ? 0 : -EBADMSG;
    inbound->header_size = 0;
    begin_frame(inbound, header);
    return 1;
}

size_t inbound_room(struct inbound *inbound, uint8_t **ret)
{
    *ret = inbound->frame ? inbound->frame->bytes + inbound->frame_size : NULL;
    return inbound->frame ? inbound->frame->header.size + 1 - inbound->frame_size : 0;
}

void inbound_filled(struct inbound *inbound, size_t size)
{
    inbound->frame_size += size;
}

int inbound_next(struct inbound *inbound, struct cursor *bytes, struct inbound_frame **ret)
{
    uint8_t *room;
    int r;

    if (inbound->nonce_matched < FRAME_NONCE_SIZE && !find_nonce(inbound, bytes))
        return 0;
    if (!inbound->frame && (r = read_header(inbound, bytes)) <= 0)
        return r;

    size_t missing = inbound_room(inbound, &room), size = MIN_OF(missing, bytes->size);
    cursor_copy(bytes, room, size);
    inbound_filled(inbound, size);
    if (size < missing)
        return 0;
    if (inbound->frame->bytes[inbound->frame->header.size] != FRAME_TRAILER)
        return -EBADMSG;
    *ret = take_pointer(&inbound->frame);
    return 1;
}
