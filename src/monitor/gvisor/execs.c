/*
 * gVisor's kernel tells a socket of ours of each exec. It says nothing of one with bytes that are not UTF-8,
 * so it is asked for the bare system calls too, and those that no program explains are counted as missed.
 */
#include "base/file.h"
#include "base/memory.h"
#include "guest/loop.h"
#include "monitor/gvisor/points.h"
#include "monitor/monitor.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#define CONNECT_MS 20000
#define MESSAGES_PER_TURN 64
#define SETTLE_MS 500

/* Its retries make a program wait for up to a second while we are busy. */
#define SESSION                                                                                              \
    "{\"name\":\"Default\",\"points\":["                                                                     \
    "{\"name\":\"sentry/execve\",\"context_fields\":[\"group_id\",\"credentials\"]},"                        \
    "{\"name\":\"syscall/sysno/%d/exit\"},{\"name\":\"syscall/sysno/%d/exit\"}],"                            \
    "\"sinks\":[{\"name\":\"remote\",\"config\":{\"endpoint\":\"%s\",\"retries\":100}}]}"

static const struct sockaddr_un address = {AF_UNIX, "/tmp/execs"};
static const char command[] =
    JAIL_RUNSC "\0" JAIL_RUNSC_STATE "\0trace\0create\0--force\0--config=/proc/self/fd/3\0" JAIL_RUNSC_ID;

static int points_fd = -1;
static struct execution_sender sender = {.fd = -1};
static struct tally {
    int64_t unexplained;
    int64_t always_unexplained; /* the least that it has been since the last settling */
    int64_t dropped, missed;
    int64_t settle_at_ms; /* 0 if all is explained */
} tally;

static bool becomes_readable(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, CONNECT_MS) > 0;
}

/* Each side says which version it speaks. */
static int accept_points(int listener)
{
    static const uint8_t version_1[] = {0x08, 0x01};
    _auto_close_ int fd =
        becomes_readable(listener) ? accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK) : -1;
    uint8_t greeting[16];

    if (fd < 0 || !becomes_readable(fd) || read(fd, greeting, sizeof greeting) <= 0 ||
        write(fd, version_1, sizeof version_1) < 0)
        return -1;
    return take_fd(&fd);
}

static void stop_watching(void)
{
    close_fd(&points_fd);
    close_fd(&sender.fd);
    sender.missed = 0;
    tally = (struct tally){0};
}

int runner_watch_execs(int out_fd, struct error *err)
{
    _auto_free_ char *session = xasprintf(SESSION, SYS_execve, SYS_execveat, address.sun_path);
    _auto_close_ int out = out_fd, session_fd = memory_file(cursor_of_string(session));
    _auto_close_ int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

    stop_watching();
    if (session_fd < 0 || listener < 0 ||
        bind(listener, (const struct sockaddr *)&address, sizeof address) < 0 || listen(listener, 1) < 0)
        return error_errno(err, "make a socket for gVisor's trace");

    pid_t pid =
        child_start(cursor_of(command, sizeof command), (int[]){-1, LOG, LOG, session_fd}, 4, NULL, err);
    _auto_close_ int points = pid < 0 ? -1 : accept_points(listener);
    close_fd(&listener);
    unlink(address.sun_path);
    if (pid < 0 || child_await(pid, err) < 0)
        return err->code;
    if (points < 0)
        return error_set(err, -EIO, "gVisor did not start its trace");
    points_fd = take_fd(&points);
    sender.fd = take_fd(&out);
    return 0;
}

static void take_point(struct cursor message)
{
    _auto_(point_free) struct point point = {0};

    if (!point_parse(message, &point))
        return;
    if (point.kind == POINT_PROGRAM)
        execution_send(&sender, &point.execution);
    tally.unexplained += (point.kind == POINT_EXECUTED) - (point.kind == POINT_PROGRAM);
    tally.always_unexplained = MIN_OF(tally.always_unexplained, tally.unexplained);
    tally.dropped = point.dropped;
}

/* An exec's two messages come a moment apart, and gVisor may have dropped both. */
static void settle(void)
{
    if (tally.settle_at_ms && loop_now_ms() >= tally.settle_at_ms) {
        int64_t missed = MAX_OF(tally.missed, MAX_OF(tally.always_unexplained, tally.dropped / 2));

        sender.missed += (uint64_t)(missed - tally.missed);
        tally.missed = missed;
        tally.settle_at_ms = 0;
    }
    if (!tally.settle_at_ms && MAX_OF(tally.unexplained, tally.dropped / 2) > tally.missed) {
        tally.always_unexplained = tally.unexplained;
        tally.settle_at_ms = loop_now_ms() + SETTLE_MS;
    }
    if (tally.settle_at_ms)
        loop_wake_at(tally.settle_at_ms);
}

static short state_of_listener(void)
{
    struct pollfd now = {.fd = sender.fd, .events = POLLOUT};

    return (short)(poll(&now, 1, 0) > 0 ? now.revents : 0);
}

void runner_step(void)
{
    static uint8_t message[2 * EXECUTION_SIZE_MAX];

    if (points_fd < 0)
        return;
    for (int i = 0; i < MESSAGES_PER_TURN && state_of_listener() == POLLOUT; i++) {
        ssize_t n = read(points_fd, message, sizeof message);

        if (n == 0) {
            stop_watching();
            return;
        }
        if (n < 0)
            break;
        take_point(cursor_of(message, (size_t)n));
    }
    settle();
    if (sender.missed > 0)
        execution_send(&sender, NULL);

    short state = state_of_listener();
    if (state & ~POLLOUT) {
        stop_watching();
        return;
    }
    loop_ready(sender.fd, state && sender.missed == 0 ? 0 : POLLOUT);
    if (state)
        loop_ready(points_fd, POLLIN);
}
