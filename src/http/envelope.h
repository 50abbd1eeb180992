/* The frames of a Connect stream: a flag byte, a big-endian length, and a JSON message. */
#pragma once

#include "base/buffer.h"

#define ENVELOPE_CONTENT_TYPE "application/connect+json"
#define ENVELOPE_COMPRESSED 0x01
#define ENVELOPE_END_OF_STREAM 0x02

struct envelope {
    uint8_t flags;
    struct cursor message;
};

/* Returns -EAGAIN, consuming nothing, until a whole frame has arrived; -EMSGSIZE as soon as one is too large.
 */
int envelope_parse(struct cursor *in, size_t size_max, struct envelope *ret);

/* The message is whatever is added to `out` between the two calls. */
size_t envelope_begin(struct buffer *out, uint8_t flags);
void envelope_end(struct buffer *out, size_t begun_at);
