#include "sandbox/execs.h"

#include "audit/flood.h"
#include "base/memory.h"
#include "base/socket.h"
#include "sandbox/audited.h"
#include "sandbox/body.h"
#include "sandbox/lifecycle.h"
#include "wire/execution.h"

#define AGENT_MS 30000
/* In which a sandbox that has taken its reader with it is found to have ended. */
#define NOTICE_MS 200
#define RETRY_MS 60000
/* A hostile agent can tell of any number. */
#define MESSAGES_PER_TICK 100
#define TICK_MS 10

struct watch {
    struct sandbox *sandbox;
    unsigned generation;
    struct socket *socket;  /* where the host sees them */
    struct guest_call call; /* or else */
    bool is_open;
    const char *gap; /* why some were not seen, to be recorded once it is open */
};

static bool is_guests_report(const struct sandbox *sandbox)
{
    return isolation_is_machine(sandbox->isolation);
}

static void record(const struct sandbox *sandbox, const char *type, json_t *data, int64_t weight)
{
    json_object_set_new(data, "observer", json_string(is_guests_report(sandbox) ? "guest" : "host"));
    audit_record_within_rate(sandbox_event(sandbox, type, "server", data), weight);
}

/* A count of 0 is one that is not known. */
static void record_gap(const struct sandbox *sandbox, const char *reason, uint64_t count)
{
    record(sandbox, "exec.gap",
           json_pack("{so so*}", "reason", json_text(reason), "count",
                     count ? json_integer((json_int_t)count) : NULL),
           1);
}

static bool take_message(const struct sandbox *sandbox, struct cursor message)
{
    struct execution execution;
    const char *argument;

    if (!execution_decode(message, &execution))
        return false;
    if (execution.missed > 0)
        record_gap(sandbox, "they started, but could not be described in time or at all", execution.missed);
    if (!*execution.program)
        return true;

    json_t *arguments = json_array();
    while (cursor_string(&execution.arguments, &argument))
        json_array_append_new(arguments, json_text(argument));
    record(sandbox, "exec",
           json_pack("{so so so* sI sI}", "program", json_text(execution.program), "arguments", arguments,
                     "lacks_arguments", execution.lacks_arguments ? json_true() : NULL, "pid",
                     (json_int_t)execution.pid, "uid", (json_int_t)execution.uid),
           1);
    return true;
}

static int ask_agent(struct watch *watch, bool knows_count, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(AGENT_MS);
    struct sandbox *sandbox = watch->sandbox;
    struct cursor answer;
    uint64_t told = 0;

    if (guest_call_open(&watch->call, sandbox->channel, GUEST_WATCH_EXECS, (struct cursor){0}, err) < 0 ||
        guest_call_expect(&watch->call, DATA_STARTED, &answer, err) < 0)
        return err->code;
    if (cursor_u64(&answer, &told) && !knows_count)
        watch->gap = NULL; /* Its reader was saved with it. */
    else if (knows_count && !watch->gap && told > sandbox->execs.heard)
        record_gap(sandbox, "their reports were on their way at a pause",
                   MIN_OF(told - sandbox->execs.heard, (uint64_t)UINT32_MAX));
    sandbox->execs.heard = told;
    return 0;
}

static int ask_warden(struct watch *watch, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call;

    warden_send(&call, body_request(watch->sandbox, watch->sandbox->body, WARDEN_WATCH_EXECS));
    if (warden_wait(&call, err) < 0 || warden_check_fds(&call, 1, err) < 0)
        return err->code;
    watch->socket = socket_new(take_fd(&call.fds[0]));
    return 0;
}

static void watch_close(struct watch *watch)
{
    socket_free(&watch->socket);
    guest_call_close(&watch->call);
    watch->is_open = false;
}

static int watch_open(struct watch *watch, bool knows_count, struct error *err)
{
    int r = is_guests_report(watch->sandbox) ? ask_agent(watch, knows_count, err) : ask_warden(watch, err);

    if (r < 0) {
        watch_close(watch);
        return r;
    }
    watch->is_open = true;
    if (watch->gap)
        record_gap(watch->sandbox, take_pointer(&watch->gap), 0);
    return 0;
}

/* Returns 1 after a message, 0 at the end, or -errno. */
static int read_one(struct watch *watch, struct error *err)
{
    static uint8_t bytes[EXECUTION_SIZE_MAX];
    struct guest_message message = {0};
    ssize_t n;

    if (watch->socket) {
        while ((n = recv(watch->socket->fd, bytes, sizeof bytes, 0)) < 0 && errno == EAGAIN)
            waiters_wait_always(&watch->socket->readable);
        message.payload = cursor_of(bytes, (size_t)MAX_OF(n, 0));
    } else {
        n = guest_call_receive(&watch->call, &message, err);
        watch->sandbox->execs.heard += n > 0;
    }
    return n <= 0 ? (int)n : take_message(watch->sandbox, message.payload) ? 1 : -EPROTO;
}

static bool is_current(const struct watch *watch)
{
    return watch->generation == watch->sandbox->execs.generation && watch->sandbox->channel &&
           !watch->sandbox->lost_because;
}

/* With its turn, or the warden might wait for a monitor that has just been frozen. */
static int open_again(struct watch *watch, struct error *err)
{
    _auto_lock_ struct lock *turn =
        is_guests_report(watch->sandbox) ? NULL : lock_take(&watch->sandbox->turn);

    return is_current(watch) && sandbox_channel(watch->sandbox) ? watch_open(watch, true, err)
                                                                : -ESANDBOXGONE;
}

/* Returns whether to go on. */
static bool follow_for_a_while(struct watch *watch)
{
    struct error err;
    int r = 0;

    if (!watch->is_open && !sandbox_await_channel(watch->sandbox))
        return false;
    if (!watch->is_open && (r = open_again(watch, &err)) < 0) {
        if (r == -ESANDBOXGONE)
            return true;
        error_prepend(&err, "it cannot be watched");
        record_gap(watch->sandbox, err.message, 0);
        watch->gap = "it could not be watched until now";
        return r != -ENOSYS && fiber_sleep(RETRY_MS) == 0;
    }
    for (unsigned count = 1; (r = read_one(watch, &err)) > 0; count++)
        if (count % MESSAGES_PER_TICK == 0)
            fiber_sleep(TICK_MS);
    watch_close(watch);
    if (r != -ESANDBOXGONE) {
        watch->gap = "its reader ended, and another has been started";
        fiber_sleep(NOTICE_MS);
    }
    return true;
}

static void follow(void *argument)
{
    _auto_free_ struct watch *watch = argument;

    while ((watch->is_open || is_current(watch)) && follow_for_a_while(watch))
        ;
    sandbox_unref(&watch->sandbox);
}

int execs_watch(struct sandbox *sandbox, enum channel_past past, struct error *err)
{
    if (!this_server->config.audit.execs || sandbox_is_hidden(sandbox))
        return 0;

    _auto_free_ struct watch *watch = xmalloc(sizeof *watch);
    /* One that was taken over may be frozen or hung, and the server's start waits for none. */
    bool is_taken_over = past == CHANNEL_OF_PREDECESSOR && sandbox->state != SANDBOX_STARTING;
    *watch = (struct watch){.sandbox = sandbox,
                            .generation = ++sandbox->execs.generation,
                            .gap = is_taken_over ? "the server was away"
                                   : past != CHANNEL_NEW
                                       ? "its processes ran for a moment before they were watched"
                                       : NULL};

    int r = is_taken_over ? 0 : watch_open(watch, false, err);
    if (r == -ENOSYS && is_guests_report(sandbox) && past != CHANNEL_NEW) {
        record_gap(sandbox, "it cannot be watched: its agent was saved by an older hutch", 0);
        return 0;
    }
    if (r < 0) {
        error_prepend(err, "audit.execs is set, but its programs cannot be watched");
        return r;
    }
    sandbox_ref(sandbox);
    fiber_spawn(follow, take_pointer(&watch));
    return 0;
}
