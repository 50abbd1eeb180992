#include "monitor/monitor.h"

#include "base/file.h"
#include "guest/loop.h"

#define PIECE_SIZE (128 * KIB)

static int guest = -1;
static struct buffer inward, outward;
static bool host_is_present;

void relay_open(int guest_fd)
{
    guest = guest_fd;
    fd_set_nonblocking(guest);
}

/* Returns what the read did, or 1 if there was none. */
static ssize_t fill(struct buffer *held, int from)
{
    if (held->size > 0 || !loop_ready(from, POLLIN))
        return 1;

    ssize_t n = read(from, buffer_reserve(held, PIECE_SIZE), PIECE_SIZE);
    if (n > 0)
        buffer_commit(held, (size_t)n);
    return n < 0 && errno == EAGAIN ? 1 : n;
}

static void drain(struct buffer *held, int from, int to)
{
    ssize_t n = held->size > 0 ? write(to, held->data, held->size) : 0;

    buffer_drop_front(held, n >= 0 ? (size_t)n : errno == EAGAIN ? 0 : held->size);
    loop_ready(held->size > 0 ? to : from, held->size > 0 ? POLLOUT : POLLIN);
}

/* The agent cannot see the server go, and its commands would stall on their listeners. So we take over the
 * channel as a new server would. This comes before any reading, so that it never follows a real one's
 * greeting. */
static void notice_host_leaving(void)
{
    if (!host_is_present || !loop_ready(CHANNEL_FD_TO_HOST, 0) ||
        poll(&(struct pollfd){.fd = CHANNEL_FD_TO_HOST}, 1, 0) <= 0)
        return;
    host_is_present = false;
    add_empty_takeover(&inward);
}

int relay_step(bool guest_may_read)
{
    notice_host_leaving();
    if (guest_may_read) {
        bool was_empty = inward.size == 0;

        fill(&inward, CHANNEL_FD_FROM_HOST);
        host_is_present |= was_empty && inward.size > 0;
        drain(&inward, CHANNEL_FD_FROM_HOST, guest);
    }
    if (host_is_present)
        loop_ready(CHANNEL_FD_TO_HOST, 0);
    if (fill(&outward, guest) <= 0)
        return -EPIPE;
    drain(&outward, guest, CHANNEL_FD_TO_HOST);
    return 0;
}
