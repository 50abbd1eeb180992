#include "cli/template/interrupt.h"

#include "base/fiber.h"
#include "cli/client/signals.h"

#include <signal.h>

static void cancel_on_signal(void *fiber)
{
    int number;

    while ((number = signals_wait()) == SIGWINCH)
        ;
    if (number > 0)
        fiber_cancel(fiber);
}

int interruptible(int (*work)(void *argument, struct error *err), void *argument, struct error *err)
{
    struct task watcher = {0};

    task_start(&watcher, cancel_on_signal, fiber_current());

    int r = work(argument, err);
    task_stop(&watcher);
    fiber_clear_cancel();
    return r;
}
