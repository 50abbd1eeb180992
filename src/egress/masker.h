/* Writes stars over values in a stream that comes in pieces. The length stays the same. */
#pragma once

#include "base/buffer.h"

/* A shorter value would be found in harmless text. */
#define MASKED_SIZE_MIN 6

struct masker {
    struct buffer values; /* blobs */
    struct buffer window;
    struct buffer starred; /* the same with stars, which must not hide a longer value that is still to end */
    size_t given;          /* bytes at the start of the window that have been given out */
    size_t spent;          /* those of them that no value can start in */
};

void masker_free(struct masker *masker);
void masker_add(struct masker *masker, struct cursor value);

void masker_overwrite(const struct masker *masker, struct buffer *text);
/*
 * Returns what can be sent now, valid until the next call. An empty piece ends the stream. Bytes are held
 * back only if they are the first four or more of a value, so a stream that pauses elsewhere is not delayed.
 */
struct cursor masker_pass(struct masker *masker, struct cursor piece);
