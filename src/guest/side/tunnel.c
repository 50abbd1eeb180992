#include "guest/side/tunnel.h"

#include "base/list.h"
#include "base/memory.h"
#include "guest/loop.h"
#include "guest/side/side_link.h"

#include <netinet/tcp.h>
#include <sys/socket.h>

#define PIECE_SIZE WINDOW_PIECE(FLOW_WINDOW)

struct flow {
    struct list link;
    uint32_t id;
    int fd;
    struct sockaddr_in wanted;
    size_t credit;  /* what we may still send */
    size_t written; /* since we last gave credit */
    struct buffer backlog;
    bool is_connected, read_all, peer_finished, wrote_all;
};

static struct list flows = LIST_INIT(flows);
static size_t flow_count;

void close_with_reset(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    close(fd);
}

bool tunnel_has_room(void)
{
    return flow_count < FLOWS_MAX;
}

void tunnel_add(uint32_t id, int fd, struct sockaddr_in wanted)
{
    struct flow *flow = xmalloc(sizeof *flow);

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    *flow = (struct flow){.id = id, .fd = fd, .wanted = wanted, .credit = FLOW_WINDOW};
    list_append(&flows, &flow->link);
    flow_count++;
    loop_again();
}

static void forget(struct flow *flow)
{
    if (flow->read_all && flow->wrote_all)
        close(flow->fd);
    else
        close_with_reset(flow->fd);
    list_remove(&flow->link);
    buffer_free(&flow->backlog);
    free(flow);
    flow_count--;
}

static void reset(struct flow *flow)
{
    side_send(FRAME_CANCEL, 0, flow->id, (struct cursor){0});
    forget(flow);
}

void tunnel_each(void (*visit)(int fd, struct sockaddr_in wanted))
{
    list_for_each (struct flow, flow, &flows, link)
        visit(flow->fd, flow->wanted);
}

void tunnel_reset_all(void)
{
    list_for_each (struct flow, flow, &flows, link)
        reset(flow);
}

static bool write_backlog(struct flow *flow)
{
    ssize_t n =
        flow->backlog.size > 0 ? send(flow->fd, flow->backlog.data, flow->backlog.size, MSG_NOSIGNAL) : 0;

    if (n < 0 && errno != EAGAIN)
        return false;
    if (n > 0) {
        buffer_drop_front(&flow->backlog, (size_t)n);
        flow->written += (size_t)n;
    }
    if (flow->written >= PIECE_SIZE) {
        side_send(FRAME_CREDIT, 0, flow->id,
                  cursor_of(&(uint32_t){htole32((uint32_t)flow->written)}, sizeof(uint32_t)));
        flow->written = 0;
    }
    if (flow->backlog.size > 0) {
        loop_ready(flow->fd, POLLOUT);
    } else if (flow->peer_finished && !flow->wrote_all) {
        shutdown(flow->fd, SHUT_WR);
        flow->wrote_all = true;
    }
    return true;
}

static bool read_piece(struct flow *flow)
{
    static uint8_t piece[PIECE_SIZE];

    if (flow->read_all || flow->credit == 0 || side_is_congested() || !loop_ready(flow->fd, POLLIN))
        return true;

    ssize_t n = read(flow->fd, piece, MIN_OF(flow->credit, sizeof piece));
    if (n < 0)
        return errno == EAGAIN;
    side_send(n > 0 ? FRAME_DATA : FRAME_FINISH, 0, flow->id, cursor_of(piece, (size_t)n));
    flow->credit -= (size_t)n;
    flow->read_all = n == 0;
    return true;
}

static void step(struct flow *flow)
{
    if (!flow->is_connected && !(flow->is_connected = poll(&(struct pollfd){flow->fd, POLLOUT, 0}, 1, 0) > 0))
        loop_ready(flow->fd, POLLOUT);
    else if (!read_piece(flow) || !write_backlog(flow))
        reset(flow);
    else if (flow->read_all && flow->wrote_all)
        forget(flow);
}

void tunnel_step(void)
{
    list_for_each (struct flow, flow, &flows, link)
        step(flow);
    /* So that the same flows do not always find the link congested. */
    if (flow_count > 1) {
        struct list *first = flows.next;

        list_remove(first);
        list_append(&flows, first);
    }
}

static bool deliver(struct flow *flow, const struct frame *frame)
{
    struct cursor payload = frame->payload;
    uint32_t amount;

    switch (frame->header.type) {
    case FRAME_DATA:
        buffer_add_cursor(&flow->backlog, payload);
        return !flow->peer_finished && flow->backlog.size <= FLOW_WINDOW;
    case FRAME_FINISH:
        return flow->peer_finished = true;
    case FRAME_CREDIT:
        return cursor_u32(&payload, &amount) && (flow->credit += amount) <= FLOW_WINDOW;
    default:
        write_backlog(flow); /* A server's last answer often comes just before its reset. */
        forget(flow);
        return true;
    }
}

bool tunnel_receive(const struct frame *frame)
{
    if (frame->header.type < FRAME_DATA || frame->header.type > FRAME_CANCEL)
        return false;
    list_for_each (struct flow, flow, &flows, link)
        if (flow->id == frame->header.call)
            return deliver(flow, frame);
    return true; /* It has crossed our reset. */
}
