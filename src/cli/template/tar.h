/* Writes a pax archive as a stream. Every entry belongs to root. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <sys/stat.h>

struct sink {
    int (*write)(struct sink *sink, struct cursor bytes, struct error *err);
};

struct tar {
    struct sink *sink;
    struct buffer pending;
};

/* A folder, a FIFO, a symlink to `target`, or a file whose st_size bytes tar_add_content() adds next. */
int tar_add_entry(struct tar *tar, const char *path, const struct stat *st, const char *target,
                  struct error *err);
/* `shown` names the file in messages. */
int tar_add_content(struct tar *tar, int fd, uint64_t size, const char *shown, struct error *err);
int tar_finish(struct tar *tar, struct error *err);
void tar_free(struct tar *tar);
