#include "base/stop_signal.h"

#include "base/fiber.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

static int value;

int stop_signal_value(void)
{
    return value;
}

static void on_stop_signal(evutil_socket_t fd, short what, void *fiber)
{
    struct signalfd_siginfo signal;

    if (read(fd, &signal, sizeof signal) == sizeof signal)
        value = signal.ssi_int;
    fiber_cancel(fiber);
}

int fiber_cancel_at_stop_signal(struct error *err)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);

    int fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0 || sigprocmask(SIG_SETMASK, &signals, NULL) < 0 ||
        event_base_once(fiber_events(), fd, EV_READ, on_stop_signal, fiber_current(), NULL) < 0)
        return error_errno(err, "listen for SIGTERM");
    return 0;
}
