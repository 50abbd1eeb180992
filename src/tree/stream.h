/*
 * Entries as bytes between two of our programs. The same entries always give the same bytes. The writer may
 * be hostile, and a stream that lacks its end mark is an error.
 *
 *   stream = magic, u8 shape, entry..., u32 0
 *   entry  = u32 size, header, and for a regular file: piece..., u32 0
 *   piece  = u32 size, u64 offset, bytes
 */
#pragma once

#include "tree/entry.h"

/* What was packed, which decides where a copy goes. */
enum stream_shape {
    STREAM_FOLDER,
    STREAM_NOTHING,
    STREAM_ONE_FILE,
    STREAM_SEVERAL,
};

struct stream_writer {
    struct entry_sink sink;
    int fd;
    bool omits_times;
    struct buffer pending;
};

void stream_writer_start(struct stream_writer *writer, int fd, enum stream_shape shape);
int stream_writer_finish(struct stream_writer *writer, struct error *err);
void stream_writer_free(struct stream_writer *writer);

/* Sets *ret_shape before the first entry. Paths come out clean, and never as the root. */
int stream_read_entries(int fd, enum stream_shape *ret_shape, struct entry_sink *sink, struct error *err);
