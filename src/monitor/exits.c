#include "monitor/monitor.h"

#include "guest/loop.h"
#include "guest/side/side_link.h"
#include "guest/side/tunnel.h"
#include "wire/capture.h"

#include <netinet/in.h>
#include <sys/socket.h>

/* Each is a descriptor plus one. */
static int queries[QUERY_SLOTS];

static struct sockaddr_in place(uint32_t address, uint16_t port)
{
    return (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(address)}};
}

static int dial(int type, struct sockaddr_in to)
{
    _auto_close_ int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    return fd < 0 || (connect(fd, (const struct sockaddr *)&to, sizeof to) < 0 && errno != EINPROGRESS)
               ? -1
               : take_fd(&fd);
}

static bool open_flow(uint32_t id, struct cursor request)
{
    uint32_t address, port;

    if (!cursor_u32(&request, &address) || !cursor_u32(&request, &port) || port > UINT16_MAX)
        return false;

    const struct sockaddr_in wanted = place(address, (uint16_t)port);
    int fd = tunnel_has_room() ? dial(SOCK_STREAM, wanted) : -1;
    if (fd >= 0)
        tunnel_add(id, fd, wanted);
    else
        side_send(FRAME_CANCEL, 0, id, (struct cursor){0});
    return true;
}

static void end_query(uint32_t slot)
{
    if (queries[slot])
        close(queries[slot] - 1);
    queries[slot] = 0;
}

static bool ask(uint32_t slot, struct cursor query)
{
    if (slot >= QUERY_SLOTS || query.size > DATAGRAM_SIZE_MAX)
        return false;
    end_query(slot);
    queries[slot] = dial(SOCK_DGRAM, place(GUEST_RESOLVER_ADDRESS, DNS_PORT)) + 1;
    if (send(queries[slot] - 1, query.data, query.size, 0) < 0)
        end_query(slot);
    return true;
}

bool exits_receive(const struct frame *frame)
{
    return frame->header.type == FRAME_OPEN      ? open_flow(frame->header.call, frame->payload)
           : frame->header.type == SIDE_DATAGRAM ? ask(frame->header.call, frame->payload)
                                                 : tunnel_receive(frame);
}

void exits_step(void)
{
    uint8_t reply[DATAGRAM_SIZE_MAX];

    for (uint32_t slot = 0; slot < QUERY_SLOTS; slot++) {
        if (!queries[slot] || !loop_ready(queries[slot] - 1, POLLIN))
            continue;

        ssize_t n = recv(queries[slot] - 1, reply, sizeof reply, 0);
        if (n > 0)
            side_send(SIDE_DATAGRAM, 0, slot, cursor_of(reply, (size_t)n));
        if (n >= 0 || errno != EAGAIN)
            end_query(slot);
    }
    tunnel_step();
}
