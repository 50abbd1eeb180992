/* A microVM's RAM: a private mapping of the file that it was cloned from, so only what it changes is its own.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

struct ram {
    uint64_t size, address;
    int origin_fd; /* -1 after a cold boot */
    int pagemap_fd, memory_fd;
};

/* Needs /proc and capabilities, which ram_save() does not. */
int ram_open(struct ram *ram, pid_t owner, struct error *err);
/* The file shares the origin's blocks, and has holes for zeros. */
int ram_save(const struct ram *ram, int file_fd, struct error *err);
