/* A non-blocking socket that fibers wait on. */
#pragma once

#include "base/buffer.h"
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
    struct buffer ahead; /* see socket_read_ahead() */
    size_t ahead_used;
    bool reads_ahead;
    unsigned calls_without_waiting;
    bool hung_up;
};

/* Takes the descriptor, which must be non-blocking. */
struct socket *socket_new(int fd);
void socket_free(struct socket **socket);

/* Resolves with the system's blocking resolver, so it is for the CLI only. */
int socket_connect(const char *host, const char *port, struct socket **ret, struct error *err);
/* Starts to connect, and returns the descriptor or -errno. The second takes it, and waits. */
int socket_begin_connect(const struct sockaddr *address, socklen_t size);
int socket_await_connect(int fd, struct socket **ret);
/* The two in one. */
int socket_connect_to(const struct sockaddr *address, socklen_t size, struct socket **ret);
/* Returns the new descriptor or -errno. */
int socket_accept(struct socket *listener, struct sockaddr_storage *ret_peer);
/* Returns 1 with the next byte left unread, 0 at the end, or -errno. */
int socket_peek(struct socket *socket, uint8_t *ret);
/* Waits until more than `seen` bytes can be read, or no more will come, and copies them without reading. */
ssize_t socket_peek_beyond(struct socket *socket, size_t seen, void *to, size_t size);
/* Pass bytes by reference, through a pipe that is empty between the two. They return as a stream's do. */
ssize_t socket_splice_out(struct socket *socket, int pipe_fd, size_t size);
int socket_splice_in(struct socket *socket, int pipe_fd, size_t size);
/* Drops what is unsent and resets a TCP connection now. Whoever uses it then gets an error. */
void socket_reset(struct socket *socket);
/* Cancels that fiber when the peer closes, or now if it has. NULL stops watching. */
void socket_cancel_on_hangup(struct socket *socket, struct fiber *fiber);

/*
 * A peer's close waits behind what it has sent. So while nobody reads, this takes up to 32 MiB into memory,
 * and later reads get that first.
 */
void socket_read_ahead(struct socket *socket, bool is_wanted);

/* Finds out within minutes that a TCP peer has vanished. */
void socket_keep_alive(int fd);

bool address_is_loopback(const struct sockaddr_storage *address);
