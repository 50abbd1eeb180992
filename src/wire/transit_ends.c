/* Memory and descriptors as the ends of a sealed stream. */
#include "wire/transit.h"

#include "base/file.h"

struct buffer_sink {
    struct transit_sink sink;
    struct buffer *out;
};

static int write_to_buffer(struct transit_sink *sink, struct cursor bytes, struct error *err)
{
    buffer_add_cursor(((struct buffer_sink *)sink)->out, bytes);
    return 0;
}

void transit_seal(const struct transit_key *key, const char *context, struct cursor plain, struct buffer *out)
{
    _auto_(transit_sealer_free) struct transit_sealer sealer;
    struct buffer_sink sink = {{write_to_buffer}, out};
    struct error never;

    transit_sealer_start(&sealer, key, context, &sink.sink);
    transit_sealer_write(&sealer, plain, &never);
    transit_sealer_finish(&sealer, &never);
}

static int give_nothing(struct source *source, struct cursor *ret, struct error *err)
{
    return 0;
}

int transit_open(const struct transit_key *key, const char *context, struct cursor sealed, struct buffer *out,
                 struct error *err)
{
    _auto_(transit_opener_free) struct transit_opener opener;
    struct source nothing = {give_nothing};
    struct cursor piece;
    int r;

    transit_opener_start(&opener, key, context, &nothing);
    opener.arrived = sealed;
    while ((r = source_next(&opener.plain, &piece, err)) > 0)
        buffer_add_cursor(out, piece);
    return r;
}

static int write_to_fd(struct transit_sink *sink, struct cursor bytes, struct error *err)
{
    int r = fd_write_all(((struct fd_sink *)sink)->fd, bytes.data, bytes.size);

    return r < 0 ? error_system(err, r, "pass the bytes on") : 0;
}

struct fd_sink sink_of_fd(int fd)
{
    return (struct fd_sink){{write_to_fd}, fd};
}

static int read_from_fd(struct source *source, struct cursor *ret, struct error *err)
{
    struct fd_source *self = (struct fd_source *)source;
    ssize_t n = TEMP_FAILURE_RETRY(read(self->fd, self->bytes, sizeof self->bytes));

    if (n < 0)
        return error_errno(err, "receive the bytes");
    *ret = cursor_of(self->bytes, (size_t)n);
    return n > 0;
}

void fd_source_start(struct fd_source *source, int fd)
{
    source->source.next = read_from_fd;
    source->fd = fd;
}
