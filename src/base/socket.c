#include "base/socket.h"

#include "base/memory.h"

#include <event2/event.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#define CALLS_PER_TURN 32
#define AHEAD_OF_ONE_MAX (32 * MIB)
#define AHEAD_OF_ALL_MAX (256 * MIB)
#define AHEAD_STEP (64 * KIB)

static size_t ahead_of_all;

static void fill_ahead(struct socket *socket)
{
    for (ssize_t n = 1; n > 0 && socket->ahead.size < AHEAD_OF_ONE_MAX && ahead_of_all < AHEAD_OF_ALL_MAX;) {
        static uint8_t bytes[AHEAD_STEP];

        n = recv(socket->fd, bytes, sizeof bytes, 0);
        buffer_add(&socket->ahead, bytes, (size_t)MAX_OF(n, 0));
        ahead_of_all += (size_t)MAX_OF(n, 0);
        socket->hung_up |= n == 0 || (n < 0 && errno != EAGAIN);
    }
}

static struct cursor what_is_ahead(const struct socket *socket, size_t most)
{
    struct cursor rest = buffer_cursor(&socket->ahead);

    cursor_skip(&rest, socket->ahead_used);
    return cursor_take(&rest, most);
}

static void use_ahead(struct socket *socket, size_t size)
{
    if ((socket->ahead_used += size) < socket->ahead.size)
        return;
    ahead_of_all -= socket->ahead.size;
    socket->ahead_used = 0;
    buffer_free(&socket->ahead);
}

static ssize_t copy_ahead(const struct socket *socket, void *to, size_t size)
{
    struct cursor bytes = what_is_ahead(socket, size);

    size = bytes.size;
    cursor_copy(&bytes, to, size);
    return (ssize_t)size;
}

/* A peek would see the bytes that came before it, or else use the error up. */
static bool is_reset(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, 0) > 0;
}

static void on_ready(evutil_socket_t fd, short what, void *argument)
{
    struct socket *socket = argument;

    if (what & (EV_READ | EV_CLOSED))
        waiters_wake(&socket->readable);
    if (what & (EV_WRITE | EV_CLOSED))
        waiters_wake(&socket->writable);

    if (socket->reads_ahead)
        socket_read_ahead(socket, true);
    /* libevent reports a reset as readable and writable, without EV_CLOSED. */
    if ((what & EV_CLOSED) || (socket->cancel_on_hangup && (what & EV_READ) && is_reset(fd))) {
        socket->hung_up = true;
        socket_cancel_on_hangup(socket, socket->cancel_on_hangup);
    }
}

/* A peer that is always ready must not keep the other fibers from running. */
static void share_turn(struct socket *socket)
{
    if (++socket->calls_without_waiting >= CALLS_PER_TURN) {
        socket->calls_without_waiting = 0;
        fiber_yield();
    }
}

static int wait_for(struct socket *socket, struct waiters *waiters)
{
    socket->calls_without_waiting = 0;
    return waiters_wait(waiters);
}

static ssize_t receive(struct socket *socket, void *to, size_t size, int flags)
{
    share_turn(socket);
    if (socket->ahead.size > 0) {
        ssize_t n = copy_ahead(socket, to, size);

        use_ahead(socket, flags & MSG_PEEK ? 0 : (size_t)n);
        return n;
    }
    /* Also after a short read: a reset that came with those bytes has no event of its own. */
    for (;;) {
        ssize_t n = recv(socket->fd, to, size, flags);

        if (n >= 0)
            return n;

        int r = errno == EAGAIN ? wait_for(socket, &socket->readable) : -errno;
        if (r < 0)
            return r;
    }
}

static ssize_t socket_read(struct stream *stream, void *to, size_t size)
{
    return receive(container_of(stream, struct socket, stream), to, size, 0);
}

int socket_peek(struct socket *socket, uint8_t *ret)
{
    return (int)receive(socket, ret, 1, MSG_PEEK);
}

ssize_t socket_peek_beyond(struct socket *socket, size_t seen, void *to, size_t size)
{
    for (;;) {
        if (socket->ahead.size > 0)
            fill_ahead(socket);

        ssize_t n =
            socket->ahead.size > 0 ? copy_ahead(socket, to, size) : recv(socket->fd, to, size, MSG_PEEK);
        if (n < 0 && errno != EAGAIN)
            return -errno;
        if (n == 0 || (n > 0 && ((size_t)n > seen || socket->hung_up)))
            return n;

        int r = wait_for(socket, &socket->readable);
        if (r < 0)
            return r;
    }
}

ssize_t socket_splice_out(struct socket *socket, int pipe_fd, size_t size)
{
    share_turn(socket);
    if (socket->ahead.size > 0) {
        struct cursor bytes = what_is_ahead(socket, size);
        ssize_t n = write(pipe_fd, bytes.data, bytes.size);

        if (n < 0)
            return -errno;
        use_ahead(socket, (size_t)n);
        return n;
    }
    for (;;) {
        ssize_t n = splice(socket->fd, NULL, pipe_fd, NULL, size, SPLICE_F_NONBLOCK);
        int r = n >= 0 ? 0 : errno == EAGAIN ? wait_for(socket, &socket->readable) : -errno;

        if (n >= 0 || r < 0)
            return n >= 0 ? n : r;
    }
}

int socket_splice_in(struct socket *socket, int pipe_fd, size_t size)
{
    while (size > 0) {
        ssize_t n = splice(pipe_fd, NULL, socket->fd, NULL, size, SPLICE_F_NONBLOCK);
        int r = n > 0 ? 0 : n == 0 ? -EPIPE : errno == EAGAIN ? wait_for(socket, &socket->writable) : -errno;

        if (r < 0)
            return r;
        if (n > 0)
            size -= (size_t)n;
    }
    return 0;
}

void socket_reset(struct socket *socket)
{
    if (connect(socket->fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)) < 0)
        shutdown(socket->fd, SHUT_RDWR);
    socket->hung_up = true;
    waiters_wake(&socket->readable);
    waiters_wake(&socket->writable);
}

static int socket_write(struct stream *stream, const struct cursor *parts, size_t count)
{
    struct socket *socket = container_of(stream, struct socket, stream);

    if (count > STREAM_PARTS_MAX)
        return -EINVAL;
    share_turn(socket);
    for (size_t done = 0;;) {
        struct iovec vector[STREAM_PARTS_MAX];
        struct msghdr message = {.msg_iov = vector};
        size_t to_skip = done, left = 0;

        for (size_t i = 0; i < count; i++) {
            struct cursor part = parts[i];

            to_skip -= cursor_take(&part, to_skip).size;
            if (part.size > 0)
                vector[message.msg_iovlen++] = (struct iovec){(void *)part.data, part.size};
            left += part.size;
        }
        if (left == 0)
            return 0;

        ssize_t n = sendmsg(socket->fd, &message, MSG_NOSIGNAL);
        int r = n >= 0 ? 0 : errno == EAGAIN ? wait_for(socket, &socket->writable) : -errno;
        if (r < 0)
            return r;
        if (n > 0)
            done += (size_t)n;
    }
}

static int socket_finish(struct stream *stream)
{
    return shutdown(container_of(stream, struct socket, stream)->fd, SHUT_WR) < 0 ? -errno : 0;
}

static void socket_release(struct stream *stream)
{
    struct socket *socket = container_of(stream, struct socket, stream);

    use_ahead(socket, socket->ahead.size);
    event_free(socket->event);
    close(socket->fd);
    free(socket);
}

struct socket *socket_new(int fd)
{
    static const struct stream_operations operations = {socket_read, socket_write, socket_finish,
                                                        socket_release};
    struct socket *socket = xmalloc(sizeof *socket);

    *socket = (struct socket){.stream = {&operations}, .fd = fd};
    waiters_init(&socket->readable);
    waiters_init(&socket->writable);
    socket->event =
        event_new(fiber_events(), fd, EV_READ | EV_WRITE | EV_CLOSED | EV_ET | EV_PERSIST, on_ready, socket);
    if (!socket->event || event_add(socket->event, NULL) < 0)
        abort();
    return socket;
}

void socket_free(struct socket **socket)
{
    if (*socket)
        socket_release(&(*socket)->stream);
    *socket = NULL;
}

void socket_cancel_on_hangup(struct socket *socket, struct fiber *fiber)
{
    socket->cancel_on_hangup = fiber;
    if (fiber && socket->hung_up)
        fiber_cancel(fiber);
}

void socket_read_ahead(struct socket *socket, bool is_wanted)
{
    if (!(socket->reads_ahead = is_wanted))
        return;
    fill_ahead(socket);
    socket_cancel_on_hangup(socket, socket->cancel_on_hangup);
}

int socket_begin_connect(const struct sockaddr *address, socklen_t size)
{
    _auto_close_ int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || (connect(fd, address, size) < 0 && errno != EINPROGRESS))
        return -errno;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return take_fd(&fd);
}

int socket_await_connect(int fd, struct socket **ret)
{
    _auto_(socket_free) struct socket *connection = socket_new(fd);
    int r = waiters_wait(&connection->writable);
    if (r < 0)
        return r;

    int failure = 0;
    if (getsockopt(connection->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure}) < 0)
        return -errno;
    if (failure)
        return -failure;
    *ret = take_pointer(&connection);
    return 0;
}

int socket_connect_to(const struct sockaddr *address, socklen_t size, struct socket **ret)
{
    int fd = socket_begin_connect(address, size);

    return fd < 0 ? fd : socket_await_connect(fd, ret);
}

int socket_connect(const char *host, const char *port, struct socket **ret, struct error *err)
{
    struct addrinfo *addresses;
    int r = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);

    if (r != 0)
        return error_set(err, -EHOSTUNREACH, "cannot resolve %s: %s", host, gai_strerror(r));
    r = -EHOSTUNREACH;
    for (struct addrinfo *address = addresses; address && r < 0; address = address->ai_next)
        r = socket_connect_to(address->ai_addr, address->ai_addrlen, ret);
    freeaddrinfo(addresses);
    return r < 0 ? error_system(err, r, "connect to %s port %s", host, port) : 0;
}

int socket_accept(struct socket *listener, struct sockaddr_storage *ret_peer)
{
    share_turn(listener);
    for (;;) {
        socklen_t size = sizeof *ret_peer;
        int fd = accept4(listener->fd, (struct sockaddr *)ret_peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd >= 0)
            return fd;

        int r = errno == EAGAIN ? wait_for(listener, &listener->readable) : -errno;
        if (r < 0)
            return r;
    }
}

void socket_keep_alive(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){120}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){30}, sizeof(int));
}

bool address_is_loopback(const struct sockaddr_storage *address)
{
    if (address->ss_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == 127;

    const struct in6_addr *v6 = &((const struct sockaddr_in6 *)address)->sin6_addr;
    return address->ss_family == AF_INET6 &&
           (IN6_IS_ADDR_LOOPBACK(v6) || (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == 127));
}
