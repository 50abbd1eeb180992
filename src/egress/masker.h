/* Writes stars over values in a stream that comes in pieces. The length stays the same. */
#pragma once

#include "base/buffer.h"

/* A shorter value would be found in harmless text. */
#define MASKED_SIZE_MIN 6

struct masker {
    struct buffer values; /* blobs */
    size_t longest;
    struct buffer window;
    struct buffer starred; /* the same with stars, which must not hide a longer value that is still to end */
    size_t given;          /* bytes at the start of the window that have been given out */
};

void masker_free(struct masker *masker);
void masker_add(struct masker *masker, struct cursor value);

void masker_overwrite(const struct masker *masker, struct buffer *text);
/*
 * Returns what can be sent now, valid until the next call. The end of a last line is held back until the next
 * piece, or an empty one. How much does not depend on the bytes of a value, or a guest could guess them one
 * by one.
 */
struct cursor masker_pass(struct masker *masker, struct cursor piece);
bool masker_holds_bytes(const struct masker *masker);
