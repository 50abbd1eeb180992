/* The two connections to a pod's porter, and their ends on this node. */
#include "sandbox/pod/private.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "fleet/records.h"
#include "http/tls_pinned.h"
#include "sandbox/body.h"
#include "wire/pod.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#define CONNECT_MS 5000
#define PIECE_SIZE (64 * KIB)
#define HEARTBEAT_MS_MAX 10000

struct carrier {
    struct pod *pod;
    struct stream *from, *to;
    struct task task;
};

static int start_outlet(const struct sandbox *sandbox, const char *body, struct socket **ret,
                        struct error *err)
{
    struct warden_request request = body_request(sandbox, body, WARDEN_CREATE);
    _auto_(warden_call_close) struct warden_call call;

    request.flags |= WARDEN_UNRESERVED;
    warden_send(&call, request);
    if (warden_wait(&call, err) < 0 || warden_check_fds(&call, 1, err) < 0)
        return warden_failed(err);
    *ret = socket_new(take_fd(&call.fds[0]));
    return 0;
}

int link_renew(struct pod *pod, struct error *err)
{
    _auto_(warden_call_close) struct warden_call channel = WARDEN_CALL_NONE;
    _auto_(socket_free) struct socket *outlet = NULL, *near_end = NULL;
    char old[SANDBOX_ID_SIZE], fresh[SANDBOX_ID_SIZE];
    struct sandbox *sandbox = pod->sandbox;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "make a socket for its channel");
    near_end = socket_new(ends[0]);
    if ((channel.fds[1] = fcntl(channel.fds[0] = ends[1], F_DUPFD_CLOEXEC, 0)) < 0)
        return error_errno(err, "make a socket for its channel");
    random_name(fresh, sizeof fresh);
    if (start_outlet(sandbox, fresh, &outlet, err) < 0)
        return err->code;

    /* No row names the outlet, so the next server destroys it. Nothing waits until the channel is back. */
    text_copy(old, sizeof old, sandbox->body);
    body_disconnect(sandbox);
    text_copy(sandbox->body, sizeof sandbox->body, fresh);
    for (int lane = 0; lane < POD_LANE_COUNT; lane++)
        socket_free(&pod->near_ends[lane]);
    pod->near_ends[POD_LANE_CHANNEL] = take_pointer(&near_end);
    pod->near_ends[POD_LANE_SIDE] = take_pointer(&outlet);

    int r = body_connect(sandbox, &channel, CHANNEL_RESTORED, err);
    if (sandbox->state != SANDBOX_STARTING)
        body_destroy(old);
    return r;
}

static int dial(const json_t *facts, struct tls_context *tls, uint8_t lane, struct stream **ret,
                struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(CONNECT_MS);
    int r, fd = fleet_dial_pod((uint32_t)json_get_integer(facts, "address"), err);
    struct socket *socket;

    if (fd < 0)
        return fd;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if ((r = socket_await_connect(fd, &socket)) < 0)
        return error_system(err, r, "connect to its port %d", PORTER_PORT);
    *ret = &socket->stream;
    if (tls_connect(tls, "porter", ret, err) < 0)
        return err->code;
    r = stream_write(*ret, cursor_of(&lane, 1));
    return r < 0 ? error_system(err, r, "greet its porter") : 0;
}

/* A frozen sandbox sends nothing, whatever its agent does. */
static int await_leave_to_carry(const struct carrier *carrier)
{
    struct pod *pod = carrier->pod;
    int r = 0;

    while (r == 0 && pod->sandbox->state == SANDBOX_FROZEN &&
           carrier->to == &pod->near_ends[POD_LANE_SIDE]->stream)
        r = waiters_wait(&pod->changed);
    return r;
}

/* An end is not passed on: the channel would take it for the agent's, and the outlet would leave. */
static void carry(void *argument)
{
    struct carrier *carrier = argument;
    _auto_free_ uint8_t *bytes = xmalloc(PIECE_SIZE);
    ssize_t n;

    while ((n = stream_read(carrier->from, bytes, PIECE_SIZE)) > 0 && await_leave_to_carry(carrier) == 0 &&
           stream_write(carrier->to, cursor_of(bytes, (size_t)n)) == 0)
        ;
    carrier->pod->is_broken = true;
    waiters_wake(&carrier->pod->changed);
}

int link_ask_for_report(struct pod *pod, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = sandbox_ref(pod->sandbox);
    _auto_call_ struct guest_call call = {0};
    const uint8_t is_halted = sandbox->state == SANDBOX_FROZEN;
    struct usage usage = {0};
    struct cursor report;

    if (guest_call_open(&call, sandbox->channel, GUEST_REPORT, cursor_of(&is_halted, 1), err) < 0 ||
        guest_call_expect(&call, DATA_BYTES, &report, err) < 0)
        return err->code;
    if (!cursor_u64(&report, &usage.cpu_ns) || !cursor_u64(&report, &usage.memory) ||
        !cursor_u64(&report, &usage.cache))
        return guest_talks_nonsense(err);
    if ((pod = sandbox->pod)) {
        usage.memory = MIN_OF(usage.memory, sandbox->options.limits.memory);
        usage.cache = MIN_OF(usage.cache, sandbox->options.limits.memory);
        pod->usage = usage;
        pod->is_slow = false;
        pod->silent_since_ms = clock_monotonic_ms();
    }
    return 0;
}

/* A cut path shows in no other way. Each beat also tells the agent whether a tripwire has frozen it. */
static void beat(void *argument)
{
    struct pod *pod = argument;
    int64_t patience_ms = (int64_t)this_server->config.hang_timeout_ms / 2;
    struct error err;

    for (int r = 0; r == 0 || r == -ESANDBOXGONE;) {
        const enum sandbox_state told = pod->sandbox->state;

        fiber_set_deadline(clock_monotonic_ms() + patience_ms);
        if ((r = link_ask_for_report(pod, &err)) == 0 && !pod->was_reached) {
            pod->was_reached = true;
            waiters_wake(&pod->changed);
        }
        if (r < 0 && r != -ESANDBOXGONE)
            break;
        fiber_set_deadline(clock_monotonic_ms() + MIN_OF(patience_ms / 2, (int64_t)HEARTBEAT_MS_MAX));
        for (int waited = 0; waited == 0 && pod->sandbox->state == told;)
            if ((waited = waiters_wait(&pod->changed)) == -ECANCELED)
                return;
    }
    if (err.code != -ECANCELED)
        error_write(&pod->delay, -ESTALE, "its agent does not answer");
    pod->is_broken = true;
    waiters_wake(&pod->changed);
}

int link_run(struct pod *pod, struct error *err)
{
    const json_t *facts = pod->sandbox->options.pod;
    _auto_(tls_context_free) struct tls_context *tls = NULL;
    _auto_(stream_free) struct stream *channel = NULL, *side = NULL;

    if (tls_context_for_pinned(json_get_text(facts, "node_key"), json_get_text(facts, "porter_key"), &tls,
                               err) < 0 ||
        dial(facts, tls, POD_LANE_CHANNEL, &channel, err) < 0 ||
        dial(facts, tls, POD_LANE_SIDE, &side, err) < 0)
        return err->code;

    struct stream *near_end = &pod->near_ends[POD_LANE_CHANNEL]->stream,
                  *outlet = &pod->near_ends[POD_LANE_SIDE]->stream;
    struct carrier carriers[] = {{pod, near_end, channel, {0}},
                                 {pod, channel, near_end, {0}},
                                 {pod, outlet, side, {0}},
                                 {pod, side, outlet, {0}}};
    struct task heart = {0};

    pod->is_broken = false;
    for (size_t i = 0; i < ARRAY_SIZE(carriers); i++)
        task_start(&carriers[i].task, carry, &carriers[i]);
    task_start(&heart, beat, pod);
    while (!pod->is_broken && waiters_wait(&pod->changed) == 0)
        ;
    task_stop(&heart);
    for (size_t i = 0; i < ARRAY_SIZE(carriers); i++)
        task_stop(&carriers[i].task);
    if (poll(&(struct pollfd){.fd = pod->near_ends[POD_LANE_SIDE]->fd}, 1, 0) > 0)
        error_write(&pod->fate, -ESTALE, "its agent broke the protocol, or flooded the host");
    return 0;
}
