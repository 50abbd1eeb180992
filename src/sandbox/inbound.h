/* Turns the bytes that a guest sends into frames. It does no I/O, and trusts nothing. */
#pragma once

#include "base/list.h"
#include "wire/frame.h"

struct inbound_frame {
    struct list link;
    struct frame_header header;
    uint8_t bytes[]; /* the payload, then the trailer */
};

struct inbound {
    uint8_t nonce[FRAME_NONCE_SIZE];
    size_t nonce_matched; /* all is ignored until the whole nonce has come */
    uint8_t header[FRAME_HEADER_SIZE];
    size_t header_size;
    struct inbound_frame *frame;
    size_t frame_size;
};

/* Makes a fresh nonce. The first frame given is then the HELLO that echoes it, holding just the version. */
void inbound_init(struct inbound *inbound);
void inbound_free(struct inbound *inbound);

/* Returns 1 with a frame to free(), 0 once `bytes` is used up, or -EBADMSG. */
int inbound_next(struct inbound *inbound, struct cursor *bytes, struct inbound_frame **ret);

/* Where the rest of an unfinished frame goes, so that it can be read there directly. Returns its size. */
size_t inbound_room(struct inbound *inbound, uint8_t **ret);
void inbound_filled(struct inbound *inbound, size_t size);

static inline struct cursor inbound_payload(const struct inbound_frame *frame)
{
    return cursor_of(frame->bytes, frame->header.size);
}
