#include "cli/client/signals.h"

#include "base/fiber.h"
#include "cli/client/command.h"
#include "cli/client/terminal.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <signal.h>

#define PATIENCE 3
/* Requests further apart than this are meant for the command, which may well survive each. */
#define PATIENCE_MS 2000
#define START_PATIENCE_MS 500

static struct {
    int number;
    bool pending;
    struct event event;
} caught[] = {{.number = SIGINT}, {.number = SIGTERM}, {.number = SIGHUP}, {.number = SIGWINCH}};

static struct waiters arrived;
static int last_ending;

static void count_ending(int number)
{
    static int64_t last_ms;
    static int in_a_row;
    int64_t now_ms = clock_monotonic_ms();

    last_ending = number;
    /* A terminal that closes sends several by itself: from the kernel, the shell and sudo. */
    if (number == SIGHUP)
        return;
    in_a_row = now_ms - last_ms > PATIENCE_MS ? 1 : in_a_row + 1;
    last_ms = now_ms;
    if (in_a_row >= PATIENCE) {
        terminal_restore();
        _exit(EXIT_BY_SIGNAL + number);
    }
}

static void on_signal(evutil_socket_t number, short what, void *pending)
{
    if (number != SIGWINCH)
        count_ending(number);
    *(bool *)pending = true;
    waiters_wake(&arrived);
}

static bool is_under_nohup(void)
{
    struct sigaction action;

    return sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

void signals_catch(void)
{
    static bool is_catching;

    /* An event that is assigned while it is pending corrupts libevent's lists. */
    if (is_catching)
        return;
    is_catching = true;
    waiters_init(&arrived);
    for (size_t i = 0; i < ARRAY_SIZE(caught); i++) {
        if (caught[i].number == SIGHUP && is_under_nohup())
            continue;
        evsignal_assign(&caught[i].event, fiber_events(), caught[i].number, on_signal, &caught[i].pending);
        evsignal_add(&caught[i].event, NULL);
    }
}

int signals_wait(void)
{
    for (;;) {
        for (size_t i = 0; i < ARRAY_SIZE(caught); i++) {
            if (caught[i].pending) {
                caught[i].pending = false;
                return caught[i].number;
            }
        }

        int r = waiters_wait(&arrived);
        if (r < 0)
            return r;
    }
}

int signals_last_ending(void)
{
    return last_ending;
}

void signals_abandon_start(void *starter)
{
    while (!signals_last_ending())
        if (fiber_sleep(START_PATIENCE_MS) < 0)
            return;
    if (fiber_sleep(START_PATIENCE_MS) == 0)
        fiber_cancel(starter);
}

static void mask_endings(int how)
{
    sigset_t endings;

    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    if (!is_under_nohup())
        sigaddset(&endings, SIGHUP);
    pthread_sigmask(how, &endings, NULL);
}

void signals_hold(void)
{
    mask_endings(SIG_BLOCK);
}

bool signals_have_come(void)
{
    sigset_t pending;

    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) || sigismember(&pending, SIGHUP));
}

void signals_release(void)
{
    mask_endings(SIG_UNBLOCK);
}
