#include "guest/side/steward.h"

#include "guest/agent.h"
#include "guest/loop.h"
#include "guest/side/side_link.h"
#include "guest/side/tunnel.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define BACKLOG 512
#define ORIGINAL_DESTINATION 80 /* SO_ORIGINAL_DST, whose header does not go with libc's */

union packet_control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(struct in_pktinfo))];
};

static const struct steward *self;
static bool has_begun;
static struct query {
    struct sockaddr_in sender;
    struct in_addr asked;
} queries[QUERY_SLOTS];

int limit_processes(uint64_t most, struct error *err)
{
    return setrlimit(RLIMIT_NPROC, &(struct rlimit){most, most}) < 0 ? error_errno(err, "limit the processes")
                                                                     : 0;
}

int steward_await_redirected(struct steward *steward, struct error *err)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(CAPTURE_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};

    steward->is_redirected = true;
    for (int i = CAPTURE_TCP; i <= CAPTURE_DNS; i++) {
        int fd =
            socket(AF_INET, (i == CAPTURE_TCP ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

        steward->capture.fds[i] = fd;
        if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
            (i == CAPTURE_TCP && listen(fd, BACKLOG) < 0))
            return error_errno(err, "make sockets for the sandbox's traffic");
    }
    return 0;
}

static void take_connection(void)
{
    static uint32_t last_id;
    _auto_buffer_ struct buffer request = {0};
    struct sockaddr_in wanted = {0};
    socklen_t size = sizeof wanted;
    int fd = accept4(self->capture.fds[CAPTURE_TCP], NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0)
        return;
    if (!tunnel_has_room() ||
        (self->is_redirected ? getsockopt(fd, IPPROTO_IP, ORIGINAL_DESTINATION, &wanted, &size)
                             : getsockname(fd, (struct sockaddr *)&wanted, &size)) < 0) {
        close_with_reset(fd);
        return;
    }
    buffer_add_u32(&request, ntohl(wanted.sin_addr.s_addr));
    buffer_add_u32(&request, ntohs(wanted.sin_port));
    side_send(FRAME_OPEN, 0, ++last_id, buffer_cursor(&request));
    tunnel_add(last_id, fd, wanted);
}

static void take_query(void)
{
    static uint32_t slot;
    uint8_t bytes[DATAGRAM_SIZE_MAX];
    struct iovec vector = {bytes, sizeof bytes};
    union packet_control control = {0};
    struct query query = {0};
    struct msghdr message = {.msg_name = &query.sender,
                             .msg_namelen = sizeof query.sender,
                             .msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    struct in_pktinfo arrival;

    ssize_t n = recvmsg(self->capture.fds[CAPTURE_DNS], &message, 0);
    if (n < 0)
        return;
    memcpy(&arrival, control.bytes + CMSG_LEN(0), sizeof arrival);
    query.asked = arrival.ipi_addr;
    queries[slot = (slot + 1) % QUERY_SLOTS] = query;
    side_send(SIDE_DATAGRAM, 0, slot, cursor_of(bytes, (size_t)n));
}

/* It must seem to come from the server that was asked. A redirection sees to that by itself. */
static void pass_reply(struct query *query, struct cursor reply)
{
    const struct in_pktinfo source = {.ipi_spec_dst = query->asked};
    union packet_control control = {
        .header = {.cmsg_len = CMSG_LEN(sizeof source), .cmsg_level = IPPROTO_IP, .cmsg_type = IP_PKTINFO}};
    struct iovec vector = {(void *)reply.data, reply.size};

    memcpy(control.bytes + CMSG_LEN(0), &source, sizeof source);
    sendmsg(self->capture.fds[CAPTURE_DNS],
            &(struct msghdr){.msg_name = &query->sender,
                             .msg_namelen = sizeof query->sender,
                             .msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = self->is_redirected ? 0 : sizeof control},
            0);
}

static int wake(const struct order *order, struct error *err)
{
    int r = self->wake ? self->wake(order, err) : 0;

    if (order->is_copy)
        tunnel_reset_all();
    side_speak_again(order->is_copy);
    duties.is_held = !has_begun;
    return r;
}

static int carry_out(enum order_kind kind, const struct order *order, struct error *err)
{
    switch (kind) {
    case ORDER_BEGIN:
        has_begun = true;
        duties.is_held = false;
        return self->begin ? self->begin(order, err) : 0;
    case ORDER_HOLD:
        duties.is_held = true;
        return self->hold ? self->hold(err) : 0;
    case ORDER_WAKE:
        return wake(order, err);
    default:
        return 0;
    }
}

static bool take_frame(const struct frame *frame)
{
    struct error err = {0};
    struct order order;

    if (frame->header.type == SIDE_DATAGRAM) {
        pass_reply(&queries[frame->header.call % QUERY_SLOTS], frame->payload);
        return true;
    }
    if (frame->header.type != SIDE_ORDER)
        return tunnel_receive(frame);
    if (!order_decode(frame->payload, &order))
        return false;

    bool failed = carry_out(frame->header.kind, &order, &err) < 0;
    side_send(SIDE_DONE, 0, frame->header.call, cursor_of_string(failed ? err.message : ""));
    if (frame->header.kind == ORDER_HOLD)
        side_fall_quiet();
    loop_again();
    return true;
}

static void step(void)
{
    if (side_receive(take_frame) < 0)
        exit(EXIT_FAILURE);
    if (!duties.is_held && loop_ready(self->capture.fds[CAPTURE_TCP], POLLIN))
        take_connection();
    if (!side_is_congested() && loop_ready(self->capture.fds[CAPTURE_DNS], POLLIN))
        take_query();
    tunnel_step();
    side_flush();
    if (self->step)
        self->step();
}

int steward_run(const struct steward *steward)
{
    self = steward;
    fcntl(SIDE_FD, F_SETFD, FD_CLOEXEC);
    side_open(SIDE_FD);
    duties.step = step;
    duties.is_held = true;
    return agent_run();
}
