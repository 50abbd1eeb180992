#include "cli/client/terminal.h"

#include "base/file.h"

#include <poll.h>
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

void terminal_leave_modes(void)
{
    static const char sequences[] = "\033[?1047l"                                  /* the second screen */
                                    "\033[?1000l\033[?1002l\033[?1003l\033[?1006l" /* the mouse */
                                    "\033[?1004l\033[?2004l" /* reports of focus and pasting */
                                    "\033[?25h\033[0m";      /* a hidden cursor, and colours */
    struct pollfd out = {.fd = STDOUT_FILENO, .events = POLLOUT};

    if (is_raw && isatty(out.fd) && poll(&out, 1, 0) > 0)
        fd_write_all(out.fd, sequences, strlen(sequences));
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
