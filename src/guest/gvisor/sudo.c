/*
 * The client sends its umask, with its standard descriptors, its working folder, and a file of its arguments
 * and variables. It then passes on each signal as a byte, until the wait status comes back.
 */
#include "guest/gvisor/stand_ins.h"

#include "base/file.h"
#include "base/memory.h"
#include "guest/loop.h"
#include "guest/user.h"
#include "wire/message.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#define TEMPLATE_SUDO "/.hutch-sudo"
#define BASE_SUDO "/.hutch/sudo"
#define FIRST_USER 1000

enum {
    FOLDER = STDERR_FILENO + 1,
    WORDS,
    FD_COUNT
};

static const struct sockaddr_un address = {AF_UNIX, "/dev/.hutch-sudo"};
static int listener = -1;

/* gVisor does not say who has connected, so the socket's owner is the one who may. */
int sudo_listen(struct error *err)
{
    struct user user;
    uid_t owner = user_find("user", &user, err) == 0 ? user.uid : FIRST_USER;

    listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (const struct sockaddr *)&address, sizeof address) < 0 ||
        chmod(address.sun_path, 0600) < 0 || chown(address.sun_path, owner, (gid_t)-1) < 0 ||
        listen(listener, SOMAXCONN) < 0)
        return error_errno(err, "make a socket for sudo");
    return 0;
}

static const char *real_sudo(void)
{
    return access(TEMPLATE_SUDO, F_OK) == 0 ? TEMPLATE_SUDO : BASE_SUDO;
}

static void add_words(struct buffer *out, char **words)
{
    _auto_buffer_ struct buffer list = {0};

    for (; *words; words++)
        buffer_add_string(&list, *words);
    buffer_add_blob(out, buffer_cursor(&list));
}

static char **take_words(struct cursor *in)
{
    struct cursor list = {0};

    cursor_blob(in, &list);

    char **words = xcalloc(list.size + 1, sizeof *words);
    for (char **next = words; cursor_string(&list, (const char **)next); next++)
        ;
    return words;
}

__attribute__((noreturn)) static void become_sudo(const int fds[FD_COUNT])
{
    struct buffer words = {0};
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(fds[fd], fd);
    if (fd_read_all(fds[WORDS], 16 * MIB, &words) == 0 && fchdir(fds[FOLDER]) == 0 && setpgid(0, 0) == 0) {
        struct cursor rest = buffer_cursor(&words);
        char **argv = take_words(&rest);

        execve(real_sudo(), argv, take_words(&rest));
    }
    dprintf(STDERR_FILENO, "sudo: cannot start: %s\n", strerror(errno));
    _exit(EXIT_FAILURE);
}

/* Returns a signal that has come, or 0 when the connection has something. */
static int await(int connection, int signals)
{
    struct pollfd events[] = {{connection, POLLIN, 0}, {signals, POLLIN, 0}};
    struct signalfd_siginfo info = {0};

    poll(events, ARRAY_SIZE(events), -1);
    return events[1].revents && read(signals, &info, sizeof info) > 0 ? (int)info.ssi_signo : 0;
}

static int catch_signals(const int *numbers, size_t count)
{
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < count; i++)
        sigaddset(&set, numbers[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

static void serve(int connection)
{
    int signals = catch_signals((int[]){SIGCHLD}, 1), fds[FD_COUNT], status = 0;
    uint8_t number;
    mode_t mask;

    if (message_receive(connection, &mask, sizeof mask, fds, FD_COUNT) < 0 || setsid() < 0)
        return;
    umask(mask);

    pid_t pid = fork();
    if (pid == 0)
        become_sudo(fds);
    for (int i = 0; i < FD_COUNT; i++)
        close(fds[i]);
    while (pid > 0 && waitpid(pid, &status, WNOHANG) == 0) {
        if (await(connection, signals) != 0)
            continue;
        if (read(connection, &number, 1) == 1) {
            kill(-pid, number);
        } else {
            kill(-pid, SIGKILL);
            return;
        }
    }
    if (pid > 0)
        message_send(connection, &status, sizeof status, NULL, 0);
}

void sudo_step(void)
{
    _auto_close_ int connection =
        loop_ready(listener, POLLIN) ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;

    if (connection >= 0 && fork() == 0) {
        fd_close_others(&connection, 1);
        serve(connection);
        _exit(EXIT_SUCCESS);
    }
}

int sudo_client(char **argv)
{
    static const int passed[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
    _auto_buffer_ struct buffer words = {0};
    mode_t mask = umask(0);
    int status;

    umask(mask);
    if (geteuid() == 0)
        execv(real_sudo(), argv);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return EXIT_FAILURE;
    add_words(&words, argv);
    add_words(&words, environ);

    int signals = catch_signals(passed, ARRAY_SIZE(passed)), connection = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    const int fds[FD_COUNT] = {0, 1, 2, open(".", O_PATH), memory_file(buffer_cursor(&words))};
    if (connect(connection, (const struct sockaddr *)&address, sizeof address) < 0 ||
        message_send(connection, &mask, sizeof mask, fds, FD_COUNT) < 0) {
        dprintf(STDERR_FILENO, "sudo: in gVisor only the sandbox's first user may use it: %s\n",
                strerror(errno));
        return EXIT_FAILURE;
    }
    for (uint8_t number; (number = (uint8_t)await(connection, signals)) != 0;)
        message_send(connection, &number, 1, NULL, 0);
    if (message_receive(connection, &status, sizeof status, NULL, 0) < 0)
        return EXIT_FAILURE;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
