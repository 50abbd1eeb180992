#include "cli/client/terminal.h"

#include "base/cleanup.h"

#include <signal.h>
#include <termios.h>

static struct termios original;
static volatile sig_atomic_t is_raw;

void terminal_restore(void)
{
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSANOW, &original);
    is_raw = 0;
}

static void restore_and_die(int signal)
{
    terminal_restore();
    raise(signal);
}

/* Signals that somebody already handles, such as SIGTERM, end in an ordinary return. */
static void restore_on_fatal_signals(void)
{
    static const int fatal[] = {SIGQUIT, SIGABRT, SIGSEGV, SIGBUS,  SIGILL, SIGFPE,
                                SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};
    struct sigaction action = {.sa_handler = restore_and_die, .sa_flags = SA_RESETHAND}, before;

    for (size_t i = 0; i < ARRAY_SIZE(fatal); i++)
        if (sigaction(fatal[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(fatal[i], &action, NULL);
}

void terminal_make_raw(void)
{
    if (is_raw || tcgetattr(STDIN_FILENO, &original) < 0)
        return;

    struct termios raw = original;
    cfmakeraw(&raw);
    restore_on_fatal_signals();
    is_raw = 1;
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
}

struct winsize terminal_size(void)
{
    static const int streams[] = {STDOUT_FILENO, STDIN_FILENO};
    struct winsize size;

    for (size_t i = 0; i < ARRAY_SIZE(streams); i++)
        if (ioctl(streams[i], TIOCGWINSZ, &size) == 0 && size.ws_col > 0 && size.ws_row > 0)
            return size;
    return (struct winsize){.ws_col = 80, .ws_row = 24};
}
