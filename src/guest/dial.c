/* A TCP connection to a port on the sandbox's own loopback. */
#include "guest/backlog.h"
#include "guest/loop.h"
#include "guest/operations.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

struct dial_call {
    struct call call;
    int fd;
    uint16_t port;
    bool tried_ipv6;
    bool connected;
    bool read_all;
    bool wrote_all;
    struct backlog backlog;
};

static int start_connecting(struct dial_call *self, int family)
{
    struct sockaddr_in v4 = {
        .sin_family = AF_INET, .sin_port = htons(self->port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 v6 = {
        .sin6_family = AF_INET6, .sin6_port = htons(self->port), .sin6_addr = in6addr_loopback};

    close_fd(&self->fd);
    self->tried_ipv6 = family == AF_INET6;
    self->fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (self->fd < 0)
        return -errno;
    setsockopt(self->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* The sandbox pays for these buffers, and the kernel would let each grow to megabytes. */
    setsockopt(self->fd, SOL_SOCKET, SO_SNDBUF, &(int){2 * DIAL_WINDOW}, sizeof(int));

    int r = family == AF_INET ? connect(self->fd, (struct sockaddr *)&v4, sizeof v4)
                              : connect(self->fd, (struct sockaddr *)&v6, sizeof v6);
    return r < 0 && errno != EINPROGRESS ? -errno : 0;
}

static int refused(const struct dial_call *self, struct error *err)
{
    return error_set(err, -ECONNREFUSED, "nothing listens on port %u", self->port);
}

static int dial_open(struct call *call, struct cursor request, struct error *err)
{
    struct dial_call *self = (struct dial_call *)call;
    uint32_t port;

    self->fd = -1;
    if (!cursor_u32(&request, &port))
        return malformed_request(err);
    self->port = (uint16_t)port;

    int r = start_connecting(self, AF_INET);
    if (r < 0 && r != -ECONNREFUSED)
        return error_system(err, r, "connect to port %u", port);
    return r < 0 && start_connecting(self, AF_INET6) < 0 ? refused(self, err) : CALL_CONTINUES;
}

/* A server bound to "localhost" may listen on either family. */
static int finish_connecting(struct dial_call *self, struct error *err)
{
    for (;;) {
        struct pollfd state = {.fd = self->fd, .events = POLLOUT};
        int failure = 0;

        if (poll(&state, 1, 0) <= 0) {
            loop_ready(self->fd, POLLOUT);
            return CALL_CONTINUES;
        }
        if (getsockopt(self->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure}) == 0 &&
            !failure)
            break;
        if (self->tried_ipv6 || start_connecting(self, AF_INET6) < 0)
            return refused(self, err);
    }
    self->connected = true;
    call_send(&self->call, DATA_STARTED, (struct cursor){0});
    loop_again();
    return CALL_CONTINUES;
}

static int dial_receive(struct call *call, struct cursor payload, struct error *err)
{
    backlog_add(&((struct dial_call *)call)->backlog, payload);
    return CALL_CONTINUES;
}

static void pass_inward(struct dial_call *self)
{
    int r = backlog_write(&self->backlog, &self->call, self->fd);

    /* The server may have answered before it closed, so the call goes on and the rest is dropped. */
    if (r < 0) {
        buffer_truncate(&self->backlog.bytes, 0);
        r = backlog_write(&self->backlog, &self->call, self->fd);
    }
    if (r > 0 && self->call.host_finished) {
        shutdown(self->fd, SHUT_WR);
        self->wrote_all = true;
    }
}

static int dial_step(struct call *call, struct error *err)
{
    struct dial_call *self = (struct dial_call *)call;

    if (!self->connected)
        return finish_connecting(self, err);
    if (!self->wrote_all)
        pass_inward(self);

    if (!self->read_all && call_can_send(call, call->piece_size) && loop_ready(self->fd, POLLIN)) {
        ssize_t n = call_send_from(call, self->fd, SIZE_MAX);

        if (n < 0 && n != -EAGAIN)
            return error_system(err, (int)n, "read from port %u", self->port);
        if (n == 0) {
            call_finish(call);
            self->read_all = true;
        }
    }
    return self->read_all && self->wrote_all ? CALL_DONE : CALL_CONTINUES;
}

static void dial_release(struct call *call)
{
    struct dial_call *self = (struct dial_call *)call;

    backlog_free(&self->backlog);
    close_fd(&self->fd);
}

const struct operation dial_operation = {
    .state_size = sizeof(struct dial_call),
    .open = dial_open,
    .receive = dial_receive,
    .step = dial_step,
    .release = dial_release,
};
