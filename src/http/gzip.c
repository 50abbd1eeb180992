#include "http/gzip.h"

#include "base/fiber.h"
#include "base/memory.h"

#define PIECE_SIZE (128 * KIB)
#define GZIP_ONLY (16 + MAX_WBITS)

static int gunzip_next(struct source *source, struct cursor *ret, struct error *err)
{
    struct gunzip *gunzip = container_of(source, struct gunzip, source);
    z_stream *zlib = &gunzip->zlib;

    for (;;) {
        if (zlib->avail_in == 0 && !gunzip->output_was_full) {
            struct cursor packed;
            int r = source_next(gunzip->packed, &packed, err);

            if (r == 0 && !gunzip->at_member_end)
                return error_set(err, -EINVAL, "the gzip body is cut short");
            if (r <= 0)
                return r;
            zlib->next_in = packed.data;
            zlib->avail_in = (uInt)packed.size;
        }
        if (gunzip->at_member_end)
            inflateReset(zlib);

        zlib->next_out = gunzip->piece;
        zlib->avail_out = PIECE_SIZE;
        int result = inflate(zlib, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return error_set(err, -EINVAL, "the body is not valid gzip: %s",
                             zlib->msg ? zlib->msg : "bad data");
        gunzip->at_member_end = result == Z_STREAM_END;
        gunzip->output_was_full = zlib->avail_out == 0 && !gunzip->at_member_end;

        if (zlib->avail_out < PIECE_SIZE) {
            /* A few bytes can unpack for seconds, without ever waiting for the client. */
            fiber_yield();
            *ret = cursor_of(gunzip->piece, PIECE_SIZE - zlib->avail_out);
            return 1;
        }
    }
}

void gunzip_init(struct gunzip *gunzip, struct source *packed)
{
    *gunzip = (struct gunzip){.source = {gunzip_next}, .packed = packed, .piece = xmalloc(PIECE_SIZE)};
    if (inflateInit2(&gunzip->zlib, GZIP_ONLY) != Z_OK)
        abort();
}

void gunzip_free(struct gunzip *gunzip)
{
    if (gunzip->piece)
        inflateEnd(&gunzip->zlib);
    free(gunzip->piece);
    gunzip->piece = NULL;
}
