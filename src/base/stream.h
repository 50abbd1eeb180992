/* Bytes in both directions, for fibers: a socket, TLS over a stream, or a connection into a sandbox. */
#pragma once

#include "base/cursor.h"

#include <sys/types.h>

#define STREAM_PARTS_MAX 8

struct stream;

struct stream_operations {
    /* Waits for at least one byte. Returns the count, 0 at the end, or -errno. */
    ssize_t (*read)(struct stream *stream, void *to, size_t size);
    /* Waits until every part is written, in order. */
    int (*write)(struct stream *stream, const struct cursor *parts, size_t count);
    /* Tells the peer that nothing more will be written. */
    int (*finish)(struct stream *stream);
    void (*free)(struct stream *stream);
};

/* One fiber may read while another writes. */
struct stream {
    const struct stream_operations *operations;
};

static inline ssize_t stream_read(struct stream *stream, void *to, size_t size)
{
    return stream->operations->read(stream, to, size);
}

static inline int stream_write_parts(struct stream *stream, const struct cursor *parts, size_t count)
{
    return stream->operations->write(stream, parts, count);
}

static inline int stream_write(struct stream *stream, struct cursor bytes)
{
    return stream_write_parts(stream, &bytes, 1);
}

static inline int stream_finish(struct stream *stream)
{
    return stream->operations->finish(stream);
}

static inline void stream_free(struct stream **stream)
{
    if (*stream)
        (*stream)->operations->free(*stream);
    *stream = NULL;
}

/* -ECONNRESET if the stream ends first. */
int stream_read_exactly(struct stream *stream, void *to, size_t size);
/* Copies until the end, then finishes `to`. Memory stays at one buffer however slow the receiver is. */
int stream_copy(struct stream *from, struct stream *to);
