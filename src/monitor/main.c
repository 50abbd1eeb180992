#include "monitor/monitor.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "guest/loop.h"
#include "guest/side/side_link.h"
#include "wire/message.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

/* Ticks and not time, so that a pause counts as one. */
#define TICKS_TO_HANG 4
#define BOOT_MS 300000
#define RESTORE_MS 30000

static struct plan plan;
static struct error fate; /* its code is 0 while the guest lives */
static int ticks_fd = -1;

static struct {
    uint32_t sent, done, last_wake;
    unsigned ticks_waited;
    struct error failure;
    unsigned ticks_to_start; /* allowed besides, for its first answer */
    bool is_held;
} orders;

static int end_guest(const struct error *why)
{
    if (fate.code == 0) {
        error_write(&fate, -EGUESTENDED, "%s", why->message);
        kill(-1, SIGKILL);
        close(CHANNEL_FD_FROM_HOST);
        close(CHANNEL_FD_TO_HOST);
    }
    return fate.code;
}

static void give_order(enum order_kind kind, bool is_copy)
{
    _auto_buffer_ struct buffer encoded = {0};
    struct order order = plan.fixed.order;

    order.unix_ms = (uint64_t)clock_unix_ms();
    order.is_copy = is_copy;
    if (getrandom(order.entropy, sizeof order.entropy, 0) != sizeof order.entropy)
        abort();
    order_encode(&encoded, &order);
    side_send(SIDE_ORDER, kind, ++orders.sent, buffer_cursor(&encoded));
    if (kind == ORDER_WAKE)
        orders.last_wake = orders.sent;
    loop_again();
}

static bool take_frame(const struct frame *frame)
{
    _auto_buffer_ struct buffer text = {0};
    struct cursor report = frame->payload;

    if (frame->header.type != SIDE_DONE)
        return exits_receive(frame);
    if (orders.done == orders.sent || frame->header.call != ++orders.done)
        return false;
    orders.ticks_waited = orders.ticks_to_start = 0;
    text_add_printable(&text, cursor_take(&report, ERROR_MESSAGE_SIZE / 2));
    if (text.size > 0)
        error_write(&orders.failure, -EIO, "its agent says: %s", buffer_text(&text));
    return true;
}

static int watch_for_hang(struct error *err)
{
    uint64_t count;

    if (!loop_ready(ticks_fd, POLLIN) || read(ticks_fd, &count, sizeof count) < 0)
        return 0;
    if (orders.done == orders.sent && !orders.is_held)
        give_order(ORDER_PING, false);
    else if (orders.done != orders.sent && ++orders.ticks_waited >= TICKS_TO_HANG + orders.ticks_to_start)
        return error_set(err, -EIO, "its kernel hung: it gave no answer within isolation.hang_timeout");
    return 0;
}

static int take_turn(struct error *err)
{
    children_step();

    int r = side_receive(take_frame);
    if (r == -EBADMSG)
        return error_set(err, r, "its agent broke the protocol");
    /* A request must not overtake the order that gives the guest its clock and its randomness. */
    if (r < 0 || relay_step(!orders.is_held && orders.done >= orders.last_wake) < 0)
        return children_explain(err);
    exits_step();
    runner_step();
    if (watch_for_hang(err) < 0)
        return err->code;
    return side_flush() < 0 ? error_set(err, -ENOBUFS, "its agent flooded the host") : 0;
}

static void step(void)
{
    struct error err;

    if (fate.code == 0 && take_turn(&err) < 0)
        end_guest(&err);
}

static int await_orders(struct error *err)
{
    for (step(); fate.code == 0 && orders.done != orders.sent; step())
        loop_wait();
    *err = fate.code ? fate : orders.failure;
    orders.failure.code = 0;
    return err->code;
}

static int hold(struct error *err)
{
    if (!orders.is_held) {
        give_order(ORDER_HOLD, false);
        side_fall_quiet();
        orders.is_held = true;
    }
    return await_orders(err);
}

static int wake(struct error *err)
{
    if (runner_go_on(err) < 0)
        return end_guest(err);
    side_speak_again(false);
    orders.is_held = false;
    give_order(ORDER_WAKE, false);
    return 0;
}

static int carry_out(enum monitor_request request, int *fd, struct error *err)
{
    switch (request) {
    case MONITOR_AWAIT:
        return await_orders(err);
    case MONITOR_BEGIN:
        give_order(ORDER_BEGIN, false);
        return await_orders(err);
    case MONITOR_HOLD:
        return hold(err);
    case MONITOR_SAVE:
        return hold(err) ?: runner_save(*fd, err);
    case MONITOR_WAKE:
        return wake(err);
    case MONITOR_WATCH_EXECS:
        return runner_watch_execs(take_fd(fd), err);
    case MONITOR_EXPLAIN:
        return 0;
    }
    return error_set(err, -ENOSYS, "the sandbox was started by an older hutch, which cannot do that");
}

static void serve_request(void)
{
    struct error err, answer = {0};
    uint8_t request;
    int fds[2];

    if (message_receive(MONITOR_FD_REQUESTS, &request, 1, fds, ARRAY_SIZE(fds)) < 0)
        return;
    if (fate.code == 0 && carry_out(request, &fds[1], &err) < 0)
        error_write(&answer, err.code, "%s", err.message);
    message_send(fds[0], fate.code ? &fate : &answer, sizeof answer, NULL, 0);
    close_fd(&fds[0]);
    close_fd(&fds[1]);
    loop_again();
}

static int start_ticking(struct error *err)
{
    uint64_t tick_ms = plan.fixed.hang_timeout_ms / TICKS_TO_HANG;
    const struct timespec tick = {(time_t)(tick_ms / 1000), (long)(tick_ms % 1000) * 1000000};

    orders.ticks_to_start = (unsigned)((plan.fixed.is_restore ? RESTORE_MS : BOOT_MS) / tick_ms);
    ticks_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    return timerfd_settime(ticks_fd, 0, &(struct itimerspec){tick, tick}, NULL) < 0
               ? error_errno(err, "start the monitor's timer")
               : 0;
}

static int start(struct error *err)
{
    int channel[2], side[2];

    if (plan_read(&plan, err) < 0 || children_prepare(err) < 0 || start_ticking(err) < 0)
        return err->code;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, side) < 0)
        return error_errno(err, "make the guest's links");
    relay_open(channel[0]);
    side_open(side[0]);
    if (runner_start(&plan, channel[1], side[1], err) < 0 || runner_go_on(err) < 0)
        return err->code;
    give_order(plan.fixed.is_restore ? ORDER_WAKE : ORDER_PING, true);
    side_flush();
    return withdraw(&plan, err);
}

int main(void)
{
    struct error err;

    prctl(PR_SET_NAME, "hutch-monitor");
    prctl(PR_SET_DUMPABLE, 0);
    fd_set_nonblocking(MONITOR_FD_REQUESTS);
    if (start(&err) < 0)
        end_guest(&err);
    for (;;) {
        step();
        if (loop_ready(MONITOR_FD_REQUESTS, POLLIN))
            serve_request();
        loop_wait();
    }
}
