/* An input that arrives in pieces, as a source or a stream. The input's own bytes choose the cuts. */
#pragma once

#include "fuzz.h"

#include "base/stream.h"
#include "http/source.h"

struct pieces {
    struct source source;
    struct stream stream;
    struct cursor rest;
    uint64_t chance;       /* 0: it is not cut */
    void *last;            /* each piece is an allocation of its own, so a stale use is seen */
    struct buffer written; /* to the stream */
};

#define _auto_pieces_ _auto_(pieces_free)

struct pieces pieces_whole(struct cursor input);
struct pieces pieces_cut(struct cursor input);
void pieces_free(struct pieces *pieces);
/* The piece is never empty, and lasts until the next call. */
bool pieces_next(struct pieces *pieces, struct cursor *ret);

/* Returns whether the input is well formed, and adds what it understood to `account`. */
typedef bool pieces_reader(struct pieces *input, struct buffer *account, const void *argument);
/* Has the input read whole and cut. Both must give the same verdict, and for a good one the same account. */
bool same_however_cut(struct cursor input, pieces_reader *read, const void *argument);
