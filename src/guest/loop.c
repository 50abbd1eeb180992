#include "guest/loop.h"

#include "base/clock.h"
#include "base/memory.h"

#include <string.h>

#define TICK_MS 500LL

struct interest {
    short wanted;
    short seen;
    bool listed;
};

static struct interest *by_fd;
static struct pollfd *polled;
static int capacity;
static int64_t now_ms;
static int64_t wake_at_ms = NEVER;

bool loop_ready(int fd, short events)
{
    if (fd >= capacity) {
        int larger = fd * 2 + 16;

        by_fd = xrealloc(by_fd, (size_t)larger * sizeof *by_fd);
        polled = xrealloc(polled, (size_t)larger * sizeof *polled);
        memset(by_fd + capacity, 0, (size_t)(larger - capacity) * sizeof *by_fd);
        capacity = larger;
    }
    by_fd[fd].wanted |= events;
    by_fd[fd].listed = true;
    return by_fd[fd].seen & (events | POLLERR | POLLHUP);
}

void loop_again(void)
{
    wake_at_ms = 0;
}

int64_t loop_now_ms(void)
{
    return now_ms;
}

void loop_wake_at(int64_t loop_ms)
{
    wake_at_ms = MIN_OF(wake_at_ms, loop_ms);
}

/* While a timeout is pending we wake every tick, so a much longer gap was a pause. */
static void advance_clock(void)
{
    static int64_t before_ms;
    int64_t real_ms = clock_monotonic_ms();

    now_ms += MIN_OF(real_ms - before_ms, 2 * TICK_MS);
    before_ms = real_ms;
}

void loop_wait(void)
{
    int timeout_ms = wake_at_ms == NEVER ? -1 : (int)MAX_OF(0, MIN_OF(wake_at_ms - now_ms, TICK_MS));
    nfds_t count = 0;

    wake_at_ms = NEVER;
    for (int fd = 0; fd < capacity; fd++) {
        if (by_fd[fd].listed)
            polled[count++] = (struct pollfd){.fd = fd, .events = by_fd[fd].wanted};
        by_fd[fd] = (struct interest){0};
    }
    if (poll(polled, count, timeout_ms) > 0)
        for (nfds_t i = 0; i < count; i++)
            by_fd[polled[i].fd].seen = polled[i].revents;
    advance_clock();
}
