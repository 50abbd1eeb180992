/* Ends the node's TLS, and keeps the agent's two lanes open while the node comes and goes. */
#include "pod/pod.h"

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/socket.h"
#include "http/tls_pinned.h"
#include "wire/side.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>

#define GREETING_MS 5000
#define STRANGERS_MAX 64
#define PIECE_SIZE (128 * KIB)

struct lane {
    struct socket *agent;
    struct stream *node, *next_node;
    bool is_broken;
    struct waiters changed;
};

static struct lane lanes[POD_LANE_COUNT];
static struct tls_context *tls;
static struct fiber *doorkeeper;
static unsigned strangers;

static void note_break(struct lane *lane)
{
    lane->is_broken = true;
    waiters_wake(&lane->changed);
}

/* Without a node it is dropped: the next one ignores all that is not meant for it anyway. */
static void carry_outward(void *argument)
{
    struct lane *lane = argument;
    _auto_free_ uint8_t *bytes = xmalloc(PIECE_SIZE);
    ssize_t n;

    while ((n = stream_read(&lane->agent->stream, bytes, PIECE_SIZE)) > 0)
        if (lane->node && stream_write(lane->node, cursor_of(bytes, (size_t)n)) < 0)
            break;
    if (n > 0)
        note_break(lane);
    else if (n != -ECANCELED)
        fiber_cancel(doorkeeper);
}

static void carry_inward(void *argument)
{
    struct lane *lane = argument;
    _auto_buffer_ struct buffer bytes = {0};
    ssize_t n;

    if (!lane->node) {
        /* Or commands would stall on listeners that are gone. */
        if (lane == &lanes[POD_LANE_CHANNEL])
            add_empty_takeover(&bytes);
        stream_write(&lane->agent->stream, buffer_cursor(&bytes));
        return;
    }
    while ((n = stream_read(lane->node, buffer_reserve(&bytes, PIECE_SIZE), PIECE_SIZE)) > 0 &&
           stream_write(&lane->agent->stream, cursor_of(bytes.data, (size_t)n)) == 0)
        ;
    note_break(lane);
}

static void run_lane(void *argument)
{
    for (struct lane *lane = argument;;) {
        struct task inward = {0}, outward = {0};

        lane->node = take_pointer(&lane->next_node);
        lane->is_broken = false;
        task_start(&inward, carry_inward, lane);
        task_start(&outward, carry_outward, lane);
        while (!lane->is_broken && !lane->next_node)
            waiters_wait_always(&lane->changed);
        task_stop(&inward);
        task_stop(&outward);
        stream_free(&lane->node);
    }
}

static void greet(void *argument)
{
    _auto_(stream_free) struct stream *stream = argument;
    struct error err;
    uint8_t number;

    fiber_limit_time(GREETING_MS);
    if (tls_accept(tls, &stream, &err) == 0 && stream_read_exactly(stream, &number, 1) == 0 &&
        number < POD_LANE_COUNT) {
        stream_free(&lanes[number].next_node);
        lanes[number].next_node = take_pointer(&stream);
        waiters_wake(&lanes[number].changed);
    }
    strangers--;
}

static int listen_on(uint32_t address, uint16_t port, struct socket **ret, struct error *err)
{
    const struct sockaddr_in place = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(address)}};
    _auto_close_ int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (const struct sockaddr *)&place, sizeof place) < 0 || listen(fd, STRANGERS_MAX) < 0)
        return error_errno(err, "listen on port %u", port);
    *ret = socket_new(take_fd(&fd));
    return 0;
}

/* No command runs before the node has come, so nobody but the agent can take these places. */
static int await_agent(struct error *err)
{
    _auto_(socket_free) struct socket *listener = NULL;
    struct sockaddr_storage peer;

    if (listen_on(INADDR_LOOPBACK, PORTER_AGENT_PORT, &listener, err) < 0)
        return err->code;
    for (struct lane *lane = lanes; lane < lanes + POD_LANE_COUNT; lane++) {
        int fd = socket_accept(listener, &peer);

        if (fd < 0)
            return error_system(err, fd, "let the agent in");
        lane->agent = socket_new(fd);
        waiters_init(&lane->changed);
        fiber_spawn(run_lane, lane);
    }
    return 0;
}

static int read_keys(struct error *err)
{
    _auto_(buffer_wipe) struct buffer key = {0};
    int r = file_read(AT_FDCWD, PORTER_KEY_FILE, KIB, &key);

    return r < 0 ? error_system(err, r, "read " PORTER_KEY_FILE)
                 : tls_context_for_pinned(buffer_text(&key), getenv(POD_NODE_KEY_VARIABLE) ?: "", &tls, err);
}

static void serve(void *argument)
{
    _auto_(socket_free) struct socket *listener = NULL;
    struct error *err = argument;
    struct sockaddr_storage peer;
    uint32_t address;

    doorkeeper = fiber_current();
    if (read_keys(err) < 0 || pod_find_address(&address, err) < 0 || await_agent(err) < 0 ||
        listen_on(address, PORTER_PORT, &listener, err) < 0)
        return;
    for (int fd; (fd = socket_accept(listener, &peer)) != -ECANCELED;) {
        if (fd < 0 || strangers == STRANGERS_MAX) {
            close_fd(&fd);
            fiber_yield();
            continue;
        }
        strangers++;
        socket_keep_alive(fd);
        fiber_spawn(greet, &socket_new(fd)->stream);
    }
    error_write(err, -EPIPE, "the agent has exited");
}

/* A container's first process ignores a signal that it does not handle. The agent follows us. */
static void leave(int number)
{
    _exit(EXIT_SUCCESS);
}

int porter_run(struct error *err)
{
    signal(SIGTERM, leave);
    fiber_run(serve, err);
    return err->code;
}
