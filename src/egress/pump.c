#include "egress/pump.h"

#include "base/memory.h"
#include "egress/tripwires.h"

#include <fcntl.h>

#define COPY_SIZE (16 * KIB)
#define SPLICE_AFTER (128 * KIB)
/* The kernel gives one user 64 MiB of pipes. Without one a pump copies, which is only slower. */
#define PIPE_SIZE MIB
#define PIPES_OF_ONE_MAX 8
#define PIPES_OF_ALL_MAX 48
#define PIPE_IDLE_MS 1000
#define HALF_CLOSED_CHECK_MS 60000

struct lane {
    struct tenant *tenant;
    int pipe[2];
};

static size_t pipes_of_all;

static void lane_close(struct lane *lane)
{
    if (lane->pipe[0] < 0)
        return;
    close_fd(&lane->pipe[0]);
    close_fd(&lane->pipe[1]);
    lane->tenant->pipe_count--;
    pipes_of_all--;
}

static bool lane_open(struct lane *lane)
{
    if (lane->pipe[0] >= 0)
        return true;
    if (lane->tenant->pipe_count >= PIPES_OF_ONE_MAX || pipes_of_all >= PIPES_OF_ALL_MAX ||
        pipe2(lane->pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return false;
    fcntl(lane->pipe[0], F_SETPIPE_SZ, (int)PIPE_SIZE);
    lane->tenant->pipe_count++;
    pipes_of_all++;
    return true;
}

static bool is_scanned(const struct pump *pump)
{
    return pump->is_outward && pump->connection->tenant->canaries.longest > 0 &&
           pump->connection->greeting.protocol != PROTOCOL_TLS;
}

/* Returns how much it has moved, 0 at the end, -EAGAIN after a silence, or -errno. */
static ssize_t splice_once(const struct pump *pump, struct lane *lane, size_t most)
{
    struct connection *connection = pump->connection;
    struct socket *guest = connection->guest.socket, *outer = connection->outer_socket;
    int64_t idle_at_ms = clock_monotonic_ms() + PIPE_IDLE_MS, before = fiber_set_deadline(idle_at_ms);
    ssize_t n = socket_splice_out(pump->is_outward ? guest : outer, lane->pipe[1], most);

    fiber_set_deadline(before);
    if (n == -ETIMEDOUT && clock_monotonic_ms() >= idle_at_ms)
        return -EAGAIN;
    if (n <= 0)
        return n;
    return (pump->is_outward ? connection_spend(connection, (size_t)n) : 0)
               ?: socket_splice_in(pump->is_outward ? outer : guest, lane->pipe[0], (size_t)n) ?: n;
}

/* Returns more than 0 to go on, 0 at the end, or -errno. */
static ssize_t copy_once(struct pump *pump, uint8_t *bytes, struct first_line *line)
{
    struct connection *connection = pump->connection;
    struct stream *guest = connection->guest.stream, *outer = connection->outer;
    ssize_t n = stream_read(pump->is_outward ? guest : outer, bytes, COPY_SIZE);

    if (n <= 0)
        return n;
    pump->moved += (uint64_t)n;
    if (is_scanned(pump) && !tripwires_scan(connection->tenant, &connection->scanned_tail,
                                            &connection->attempt, cursor_of(bytes, (size_t)n)))
        return -ECONNRESET;
    first_line_follow(line, cursor_of(bytes, (size_t)n));
    if (line->state == LINE_IS_HTTP) {
        verdict_set(
            &connection->verdict, CAUSE_MISMATCH,
            "an HTTP request began too oddly for its Host to be checked: send its first line at once");
        report_decision(connection->tenant, "tcp", &connection->attempt, &connection->verdict);
        return -EPROTO;
    }
    return stream_write(pump->is_outward ? outer : guest, cursor_of(bytes, (size_t)n)) ?: n;
}

static void run(void *argument)
{
    struct pump *pump = argument;
    struct connection *connection = pump->connection;
    _auto_(lane_close) struct lane lane = {connection->tenant, {-1, -1}};
    _auto_free_ uint8_t *bytes = xmalloc(COPY_SIZE);
    bool must_not_be_http =
        pump->is_outward && connection->attempt.name && connection->tenant->policy.role != ROLE_PULL;
    struct first_line line = {must_not_be_http ? LINE_NOT_BEGUN : LINE_IS_OTHER, 0};
    ssize_t n;

    do {
        bool is_bulk = pump->moved > SPLICE_AFTER && line.state == LINE_IS_OTHER &&
                       connection->outer_is_bare && !is_scanned(pump);

        n = is_bulk && lane_open(&lane) ? splice_once(pump, &lane, PIPE_SIZE) : copy_once(pump, bytes, &line);
        if (n == -EAGAIN) {
            lane_close(&lane);
            pump->moved = n = 1;
        }
    } while (n > 0);

    /* A server that has answered and closed fails our writes, and its answer is still to be passed on. */
    bool outer_stopped_reading =
        pump->is_outward && (n == -EPIPE || n == -ECONNRESET) && connection->outer_socket->hung_up;
    if (n == 0)
        stream_finish(pump->is_outward ? connection->outer : connection->guest.stream);
    else if (n != -ECANCELED && !outer_stopped_reading)
        connection_cut(connection);
}

int64_t pump_splice_inward(struct connection *connection, int64_t most)
{
    _auto_(lane_close) struct lane lane = {connection->tenant, {-1, -1}};
    int64_t moved = 0;

    while (moved < most && connection->outer_is_bare && lane_open(&lane)) {
        ssize_t n = splice_once(&(struct pump){.connection = connection}, &lane,
                                MIN_OF((size_t)(most - moved), PIPE_SIZE));

        if (n == 0 || n == -EAGAIN)
            break;
        if (n < 0)
            return n;
        moved += n;
    }
    return moved;
}

void pump_start_inward(struct pump *pump, struct connection *connection)
{
    *pump = (struct pump){.connection = connection};
    task_start(&pump->task, run, pump);
}

void pump_stop(struct pump *pump)
{
    task_stop(&pump->task);
}

static bool has_failed(int fd)
{
    int failure = 0;

    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure}) < 0 || failure != 0;
}

void pump_outward(struct connection *connection, struct pump *inward)
{
    int guest_fd = connection->guest.socket->fd, r;

    run(&(struct pump){.connection = connection, .is_outward = true});
    /* Only a probe tells a guest that is gone from one that still listens to a silent server. */
    if (inward->task.fiber)
        socket_keep_alive(guest_fd);
    do {
        _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(HALF_CLOSED_CHECK_MS);

        r = task_join(&inward->task);
    } while (r == -ETIMEDOUT && !has_failed(guest_fd));
}
