/*
 * The guest channel: many calls over one byte stream in each direction.
 *
 *   frame = type:u8 kind:u8 0:u16 call:u32 size:u32 payload trailer:u8      (little-endian)
 *
 * The host opens a call. Both sides then send DATA against credit, so a slow call never holds up another, and
 * the agent closes it with END. Zero bytes between frames are padding. A host that takes over a channel first
 * sends a whole frame's worth of them: a frame that its predecessor left half written is thereby completed
 * with a zero trailer, and dropped. It then sends HELLO, and ignores all until its nonce comes back.
 *
 * Agents outlive the server that started them, so these numbers never change, and payloads only grow at the
 * end.
 */
#pragma once

#include "base/buffer.h"

#define CHANNEL_VERSION 1
#define CHANNEL_VERSION_OLDEST 1

/* CAP_WAKE_ALARM, which has no use in a container. The agent holds it and no command can, and the kernel
 * keeps a process, root's too, out of the memory and descriptors of one with a capability that it lacks. */
#define AGENT_OWN_CAPABILITY 35

/* Where the agent finds the channel. */
#define CHANNEL_FD_FROM_HOST 3
#define CHANNEL_FD_TO_HOST 4

#define FRAME_HEADER_SIZE 12
#define FRAME_PAYLOAD_MAX (256 * KIB)
#define FRAME_SIZE_MAX (FRAME_HEADER_SIZE + FRAME_PAYLOAD_MAX + 1)
#define FRAME_TRAILER 0xA5
#define FRAME_NONCE_SIZE 16

#define CALLS_MAX 2048
/* The credit that each direction of a call starts with. Anybody may open a dial, so it gets less. */
#define CALL_WINDOW (512 * KIB)
#define DIAL_WINDOW (64 * KIB)
/* Plain bytes are sent, and credit is returned, in pieces of this size. */
#define WINDOW_PIECE(window) ((window) / 4)
#define CALL_PIECE_SIZE WINDOW_PIECE(CALL_WINDOW)

enum frame_type {
    FRAME_HELLO = 1,  /* nonce, then the highest version spoken:u32; the agent answers with the one chosen */
    FRAME_OPEN = 2,   /* host; kind is the operation, the payload its request */
    FRAME_DATA = 3,   /* kind says what the payload is */
    FRAME_FINISH = 4, /* no more DATA from this side */
    FRAME_CREDIT = 5, /* amount:u32 */
    FRAME_CANCEL = 6, /* host; the call is forgotten with no END */
    FRAME_END = 7,    /* agent; errno:u32, then a message */
};

struct frame_header {
    uint8_t type;
    uint8_t kind;
    uint32_t call;
    uint32_t size;
};

struct frame {
    struct frame_header header;
    struct cursor payload;
};

/* Counting each frame's overhead keeps a flood of empty ones within the window too. */
static inline size_t frame_cost(size_t payload_size)
{
    return payload_size + 64;
}

void frame_header_write(struct frame_header header, uint8_t ret[FRAME_HEADER_SIZE]);
void frame_write(struct buffer *out, uint8_t type, uint8_t kind, uint32_t call, struct cursor payload);

/* -EAGAIN, consuming nothing, until it is whole; -EMSGSIZE if it announces too much. */
int frame_header_parse(struct cursor *in, struct frame_header *ret);
/* The same for a frame, after skipping padding and frames that were cut short. */
int frame_parse(struct cursor *in, struct frame *ret);
