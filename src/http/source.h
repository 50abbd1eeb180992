/* Bytes that are pulled piece by piece, and decoders that stack on them. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct source {
    /* Returns 1 with a piece that is valid until the next call, 0 at the end, or -errno. */
    int (*next)(struct source *source, struct cursor *ret, struct error *err);
};

static inline int source_next(struct source *source, struct cursor *ret, struct error *err)
{
    return source->next(source, ret, err);
}
