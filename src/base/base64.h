#pragma once

#include "base/buffer.h"

static inline size_t base64_size(size_t bytes)
{
    return (bytes + 2) / 3 * 4;
}

/* Standard alphabet, padded. Vectorised, because all command output passes through it. */
void base64_encode(struct buffer *out, struct cursor bytes);
/* Takes the standard and the URL alphabet, with or without padding, as protobuf's JSON does. */
bool base64_decode(struct buffer *out, struct cursor text);
