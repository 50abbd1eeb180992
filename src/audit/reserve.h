/*
 * A file whose room is taken ahead of need. It holds the events that wait while the disk is full, so that
 * they outlive a crash. It is a queue of bytes, and the trail's own file says how many have left it.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Adds what an earlier server has left in it. A reserve that cannot be had is only logged. */
int reserve_open(const char *path, struct buffer *out, struct error *err);
size_t reserve_size(void);
/* All or nothing. */
bool reserve_add(struct cursor bytes);

/* In the work of the trail_transact() that stores that many of its first bytes. */
int reserve_mark_stored(size_t size, struct error *err);
/* Once that has been committed. */
void reserve_drop(size_t size);
