/*
 * The first process of a pod's jail. It has the side link in the place of the channel, and lives as long as
 * one connection to the pod does. Any failure closes that link, which is how api hears of it.
 */
#include "base/file.h"
#include "guest/loop.h"
#include "guest/side/side_link.h"
#include "monitor/monitor.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/random.h>

static bool take_frame(const struct frame *frame)
{
    return frame->header.type != SIDE_DONE && exits_receive(frame);
}

/* The agent may be in the middle of anything with our predecessor. It resets that one's connections. */
static void take_over(void)
{
    _auto_buffer_ struct buffer order = {0};
    uint32_t serial;

    if (getrandom(&serial, sizeof serial, 0) != sizeof serial)
        abort();
    order_encode(&order, &(struct order){.is_copy = true});
    side_take_over(serial);
    side_send(SIDE_ORDER, ORDER_BEGIN, serial - 1, buffer_cursor(&order));
    side_send(SIDE_ORDER, ORDER_WAKE, serial, buffer_cursor(&order));
}

int main(void)
{
    struct plan plan;
    struct error err;

    prctl(PR_SET_NAME, "hutch-outlet");
    prctl(PR_SET_DUMPABLE, 0);
    signal(SIGPIPE, SIG_IGN);
    if (plan_read(&plan, &err) < 0 || withdraw(&plan, &err) < 0)
        return EXIT_FAILURE;
    side_open(CHANNEL_FD_FROM_HOST);
    take_over();
    while (side_receive(take_frame) == 0) {
        exits_step();
        if (side_flush() < 0)
            break;
        loop_wait();
    }
    return EXIT_FAILURE;
}
