/* The pool's file and its size, as far as opening the pool needs them. All return 0 or -errno. */
#pragma once

#include "warden/pool.h"

#define POOL_FIRST_SIZE (512 * MIB)

int pool_file_reserve(int fd, uint64_t from, uint64_t to);
int pool_file_reserve_all(int fd);
/* Gives btrfs all of the file. -EBUSY while it is moving data. */
int pool_fill_file(const struct pool *pool);
