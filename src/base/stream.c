#include "base/stream.h"

#include "base/memory.h"

#define COPY_SIZE (32 * KIB)

int stream_read_exactly(struct stream *stream, void *to, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t n = stream_read(stream, (char *)to + done, size - done);

        if (n <= 0)
            return n < 0 ? (int)n : -ECONNRESET;
        done += (size_t)n;
    }
    return 0;
}

int stream_copy(struct stream *from, struct stream *to)
{
    _auto_free_ char *bytes = xmalloc(COPY_SIZE);

    for (;;) {
        ssize_t n = stream_read(from, bytes, COPY_SIZE);
        if (n <= 0)
            return n < 0 ? (int)n : stream_finish(to);

        int r = stream_write(to, cursor_of(bytes, (size_t)n));
        if (r < 0)
            return r;
    }
}
