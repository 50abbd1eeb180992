/* The yardstick for streams: a process that drops what it is sent, and answers a GET from memory. */
#pragma once

#include "base/address.h"
#include "base/error.h"
#include "base/stream.h"

struct loopback {
    pid_t pid;
    struct address address;
};

/* A GET is answered with `size` bytes. */
int loopback_start(struct loopback *ret, uint64_t size, struct error *err);
void loopback_stop(struct loopback *loopback);

/* Writes one block of random bytes over and over. Returns 0 or -errno. */
int write_filler(struct stream *to, uint64_t size);
