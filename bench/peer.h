/* Processes that serve one socket for a measure. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

/* `type` is SOCK_STREAM or SOCK_DGRAM. Port 0 becomes the one that was chosen. Returns the descriptor. */
int peer_listen(int type, const char *ipv4, uint16_t *port, struct error *err);
/* Calls `serve` in a child, which does not outlive this process. Takes the socket, or passes on its error. */
int peer_start(pid_t *ret, int fd, void (*serve)(int fd, const void *argument), const void *argument,
               struct error *err);
/* Does nothing to 0. */
void peer_stop(pid_t *pid);
