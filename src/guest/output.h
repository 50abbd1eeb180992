/* The last output of a process, in the order it was read. Positions count from its start and only grow. */
#pragma once

#include "wire/guest.h"

struct output {
    uint8_t *ring;
    uint64_t oldest;
    uint64_t end;
    uint64_t size_dropped, size; /* in bytes of output: before those two positions */
};

struct output_record {
    enum guest_data kind;
    struct cursor parts[2]; /* it may wrap */
    size_t size;
    uint64_t next;
};

void output_free(struct output *output);
/* Whether another record fits without losing the one at `position`. */
bool output_has_room(const struct output *output, uint64_t position);
/* Adds one read of at most `limit` bytes, dropping old records. Returns its size, 0 at the end, or -errno. */
ssize_t output_read(struct output *output, int fd, enum guest_data kind, size_t limit);
bool output_get(const struct output *output, uint64_t position, struct output_record *ret);
