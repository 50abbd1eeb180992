#include "monitor/monitor.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "guest/loop.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define LOG_KEPT (16 * KIB)
#define WORDS_MAX 300
#define TIME_TO_EXIT_US 100000

static int signals_fd = -1, log_fds[2], null_fd = -1;
static struct buffer log_text;
static int last_signal;

int children_prepare(struct error *err)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    signals_fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    sigaddset(&set, SIGPIPE);
    /* A runner opens the log by its name in /proc, under a uid of its own. */
    if (signals_fd < 0 || sigprocmask(SIG_BLOCK, &set, NULL) < 0 || pipe2(log_fds, O_CLOEXEC) < 0 ||
        fchmod(log_fds[1], 0622) < 0 || fd_set_nonblocking(log_fds[0]) < 0 ||
        (null_fd = open("/dev/null", O_RDWR | O_CLOEXEC)) < 0)
        return error_errno(err, "prepare the monitor");
    return 0;
}

static int arrange(const int *fds, int count)
{
    int real[RUNNER_FD_END];

    for (int i = 0; i < count; i++)
        real[i] = fds[i] == LOG ? log_fds[1] : fds[i] < 0 ? null_fd : fds[i];
    return fd_arrange(real, count);
}

pid_t child_start(struct cursor arguments, const int *fds, int count, int (*set_up)(void), struct error *err)
{
    _auto_free_ char **argv = xcalloc(arguments.size + 1, sizeof *argv);
    sigset_t none;

    for (char **next = argv; cursor_string(&arguments, (const char **)next); next++)
        ;
    buffer_truncate(&log_text, 0);

    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? error_errno(err, "start %s", argv[0]) : pid;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (arrange(fds, count) == 0 && (!set_up || set_up() == 0))
        execv(argv[0], argv);
    dprintf(STDERR_FILENO, "cannot start %s: %s\n", argv[0], strerror(errno));
    _exit(EXIT_FAILURE);
}

/* Old text gives way to new, unless it tells of a panic: the cause comes before its consequences. */
static bool read_log(void)
{
    char bytes[4 * KIB];
    ssize_t n = read(log_fds[0], bytes, sizeof bytes);

    if (n > 0 && log_text.size > LOG_KEPT && !strstr(buffer_text(&log_text), "panic"))
        buffer_drop_front(&log_text, log_text.size / 2);
    if (n > 0 && log_text.size <= LOG_KEPT)
        buffer_add(&log_text, bytes, (size_t)n);
    return n > 0;
}

static void reap(void)
{
    for (int status; waitpid(-1, &status, WNOHANG) > 0;)
        if (WIFSIGNALED(status))
            last_signal = WTERMSIG(status);
}

void children_step(void)
{
    struct signalfd_siginfo info;

    if (loop_ready(signals_fd, POLLIN) && read(signals_fd, &info, sizeof info) > 0)
        reap();
    if (loop_ready(log_fds[0], POLLIN))
        read_log();
}

/* The first line with that sign, or for none the last. */
static bool add_line(struct buffer *out, const char *sign)
{
    struct cursor chosen = {0};

    for (int reads = 0; reads < 64 && read_log(); reads++)
        ;
    for (struct cursor rest = buffer_cursor(&log_text), line; cursor_field(&rest, '\n', &line);)
        if ((line = cursor_trim(line)).size > 0 &&
            (!sign || (!chosen.size && memmem(line.data, line.size, sign, strlen(sign)))))
            chosen = line;
    text_add_printable(out, cursor_of(chosen.data, MIN_OF(chosen.size, (size_t)WORDS_MAX)));
    return chosen.size > 0;
}

static bool add_fault(struct buffer *out)
{
    return add_line(out, "hutch-agent: ") || add_line(out, "Kernel panic") || add_line(out, "panic: ") ||
           add_line(out, "fatal error");
}

int child_await(pid_t pid, struct error *err)
{
    _auto_buffer_ struct buffer words = {0};
    struct signalfd_siginfo info;
    int status = 0;

    while (waitpid(pid, &status, WNOHANG) == 0) {
        poll((struct pollfd[]){{signals_fd, POLLIN, 0}, {log_fds[0], POLLIN, 0}}, 2, -1);
        read_log();
        while (read(signals_fd, &info, sizeof info) > 0)
            ;
    }
    reap();
    if (status == 0)
        return 0;
    if (!add_fault(&words) && !add_line(&words, "failed"))
        add_line(&words, NULL);
    return WIFSIGNALED(status)
               ? error_set(err, -EIO, "its runner was ended by signal %d", WTERMSIG(status))
               : error_set(err, strstr(buffer_text(&log_text), "no space left") ? -ENOSPC : -EIO, "%s",
                           buffer_text(&words));
}

int children_explain(struct error *err)
{
    _auto_buffer_ struct buffer words = {0};

    usleep(TIME_TO_EXIT_US);
    reap();
    if (last_signal == SIGKILL || (last_signal && !add_fault(&words)))
        return error_set(err, -EIO, "its kernel's process was ended by signal %d", last_signal);
    if (words.size > 0 || add_fault(&words) || add_line(&words, NULL))
        return error_set(err, -EIO, "its kernel stopped, and its last words were: %s", buffer_text(&words));
    return error_set(err, -EIO, "its kernel stopped");
}
