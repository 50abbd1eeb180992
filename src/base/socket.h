/* A non-blocking socket that fibers wait on. */
#pragma once

#include "base/error.h"
#include "base/fiber.h"
#include "base/stream.h"

#include <sys/socket.h>

struct socket {
    struct stream stream; /* stream_free() on it closes and frees the socket */
    int fd;
    struct event *event;
    struct waiters readable;
    struct waiters writable;
    struct fiber *cancel_on_hangup;
    unsigned calls_without_waiting;
    bool hung_up;
    bool drained; /* a short read emptied it, so the next may wait without asking first */
};

/* Takes the descriptor, which must be non-blocking. */
struct socket *socket_new(int fd);
void socket_free(struct socket **socket);

/* Resolves with the system's blocking resolver, so it is for the CLI only. */
int socket_connect(const char *host, const char *port, struct socket **ret, struct error *err);
/* Returns the new descriptor or -errno. */
int socket_accept(struct socket *listener, struct sockaddr_storage *ret_peer);
/* Returns 1 with the next byte left unread, 0 at the end, or -errno. */
int socket_peek(struct socket *socket, uint8_t *ret);
/* Cancels that fiber when the peer closes, or now if it has. NULL stops watching. */
void socket_cancel_on_hangup(struct socket *socket, struct fiber *fiber);

bool address_is_loopback(const struct sockaddr_storage *address);
