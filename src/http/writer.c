#include "http/writer.h"

#include <inttypes.h>

void http_writer_end_head(struct http_writer *writer, int64_t length, bool may_chunk)
{
    writer->remaining = length;
    writer->chunked = length == HTTP_LENGTH_UNKNOWN && may_chunk;
    if (writer->chunked)
        buffer_add_text(&writer->head, "Transfer-Encoding: chunked\r\n");
    else if (length != HTTP_LENGTH_UNKNOWN)
        buffer_printf(&writer->head, "Content-Length: %" PRId64 "\r\n", length);
    buffer_add_text(&writer->head, "\r\n");
}

static int write_piece(struct http_writer *writer, struct cursor piece, bool last)
{
    struct cursor parts[4];
    size_t count = 1;

    if (!writer->mute) {
        if (writer->remaining != HTTP_LENGTH_UNKNOWN) {
            if (piece.size > (uint64_t)writer->remaining ||
                (last && piece.size != (uint64_t)writer->remaining))
                return -EPROTO;
            writer->remaining -= (int64_t)piece.size;
        }
        parts[count++] = piece;
        if (writer->chunked && piece.size > 0) {
            buffer_printf(&writer->head, "%zx\r\n", piece.size);
            parts[count++] = cursor_of_string("\r\n");
        }
        if (writer->chunked && last)
            parts[count++] = cursor_of_string("0\r\n\r\n");
    }
    parts[0] = buffer_cursor(&writer->head);

    int r = stream_write_parts(writer->stream, parts, count);
    buffer_truncate(&writer->head, 0);
    writer->finished = last && r == 0;
    return r;
}

int http_write(struct http_writer *writer, struct cursor piece)
{
    return write_piece(writer, piece, false);
}

int http_write_last(struct http_writer *writer, struct cursor piece)
{
    return write_piece(writer, piece, true);
}

void http_writer_free(struct http_writer *writer)
{
    buffer_free(&writer->head);
}
