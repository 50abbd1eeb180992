/* The agent's end of the channel, as frames. */
#pragma once

#include "wire/frame.h"

#define LINK_PARTS_MAX 3

/* Hands each frame that has arrived to calls_receive(). */
void link_receive(void);
/* Never blocks or fails: what cannot be written now is queued. */
void link_send(uint8_t type, uint8_t kind, uint32_t call, const struct cursor *parts, size_t count);
/* The same for a DATA frame whose payload is the next `size` bytes of a pipe. They are moved, not copied. */
void link_send_from_pipe(uint8_t kind, uint32_t call, int pipe_fd, size_t size);
/* While it is, calls hold back their data, which bounds the queue. */
bool link_is_congested(void);
void link_flush(void);
