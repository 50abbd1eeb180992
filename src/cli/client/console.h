/*
 * The standard streams, for fibers. They are shared with other processes, so they cannot be made
 * non-blocking, and may be files, which epoll refuses. Threads do the waiting instead.
 */
#pragma once

#include "base/json.h"

/* Returns 1 with a piece that is valid until the next call, 0 at the end, or -errno. A timeout loses nothing.
 */
int console_read(struct cursor *ret, struct error *err);
/* Whether standard input is /dev/null. */
bool console_has_no_input(void);

/* To standard output or standard error. One fiber at a time. */
int console_write(int fd, struct cursor bytes, struct error *err);
/* One line of ASCII on standard output. Takes the reference. */
int console_write_json(json_t *value, struct error *err);
/* Whether a write has found its pipe closed. */
bool console_reader_left(void);
