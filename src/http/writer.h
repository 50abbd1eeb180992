/* Writes one HTTP message. The head leaves with the first piece of the body, in one write. */
#pragma once

#include "base/stream.h"
#include "http/head.h"

struct http_writer {
    struct stream *stream;
    struct buffer head; /* the caller adds the start line and headers */
    bool chunked;
    bool mute;         /* the body is dropped, as for HEAD */
    int64_t remaining; /* of a declared length, else HTTP_LENGTH_UNKNOWN */
    bool finished;
};

/* Adds the framing header and the blank line. An unknown length is chunked if `may_chunk`, else ended by a
 * close. */
void http_writer_end_head(struct http_writer *writer, int64_t length, bool may_chunk);
/* Writes a piece of the body. An empty one just sends the head. */
int http_write(struct http_writer *writer, struct cursor piece);
/* Writes the last piece. -EPROTO if the body is not as long as was declared. */
int http_write_last(struct http_writer *writer, struct cursor piece);
void http_writer_free(struct http_writer *writer);
