#include "sandbox/warden_client.h"

#include "base/file.h"
#include "base/socket.h"
#include "base/text.h"

#define ID_LIST_SIZE_MAX (64 * MIB)

static struct socket *lanes[WARDEN_LANE_COUNT];
static struct list pending = LIST_INIT(pending);
static uint64_t last_serial;

/* The supervisor starts a new api with new workers, and that one finds out what became of each request. */
__attribute__((noreturn)) static void lose_warden(int code)
{
    log_error("cannot reach the warden: %s", strerror(-code));
    _exit(EXIT_FAILURE);
}

static void deliver(const struct warden_reply *reply, int fds[WARDEN_REPLY_FDS])
{
    list_for_each (struct warden_call, call, &pending, link) {
        if (call->reply.serial != reply->serial)
            continue;
        list_remove(&call->link);
        call->reply = *reply;
        memcpy(call->fds, fds, sizeof call->fds);
        call->answered = true;
        waiters_wake(&call->waiters);
        return;
    }
}

static void read_replies(void *argument)
{
    struct socket *lane = argument;

    for (;;) {
        struct warden_reply reply;
        int fds[WARDEN_REPLY_FDS];
        int r = message_receive(lane->fd, &reply, sizeof reply, fds, ARRAY_SIZE(fds));

        if (r == -EAGAIN)
            waiters_wait_always(&lane->readable);
        else if (r < 0)
            lose_warden(r);
        else
            deliver(&reply, fds);
    }
}

void warden_connect(const int lane_fds[WARDEN_LANE_COUNT])
{
    for (int i = 0; i < WARDEN_LANE_COUNT; i++) {
        fd_set_nonblocking(lane_fds[i]);
        lanes[i] = socket_new(lane_fds[i]);
        fiber_spawn(read_replies, lanes[i]);
    }
}

/* They take as long as the host's filesystem does. */
static bool has_host_folders(const struct warden_request *request)
{
    for (size_t i = 0; i < request->attachment_count; i++)
        if (request->attachments[i].kind == ATTACH_SHARE || request->attachments[i].kind == ATTACH_SHARE_VIEW)
            return true;
    return false;
}

static enum warden_lane lane_for(const struct warden_request *request)
{
    switch (request->operation) {
    case WARDEN_CREATE:
    case WARDEN_BOOT:
    case WARDEN_WATCH_EXECS:
        return request->isolation != ISOLATION_CONTAINER ? WARDEN_LANE_HEAVY
               : has_host_folders(request)               ? WARDEN_LANE_SLOW
                                                         : WARDEN_LANE_QUICK;
    case WARDEN_THAW:
    case WARDEN_EXPLAIN:
    case WARDEN_REOPEN:
    case WARDEN_CAPTURE:
    case WARDEN_CREATE_TREE:
    case WARDEN_CLAIM_SHARE:
        return WARDEN_LANE_QUICK;
    case WARDEN_FLUSH:
    case WARDEN_SNAPSHOT:
    case WARDEN_COPY:
    case WARDEN_RESTORE:
    case WARDEN_DELETE_SNAPSHOT:
    case WARDEN_CREATE_VOLUME:
    case WARDEN_SYNC_TREES:
    case WARDEN_PACK_FILES:
    case WARDEN_PACK_MEMORY:
    case WARDEN_UNPACK_FILES:
    case WARDEN_UNPACK_MEMORY:
        return WARDEN_LANE_HEAVY;
    default:
        return WARDEN_LANE_SLOW;
    }
}

void warden_send_with_fd(struct warden_call *call, struct warden_request request, int fd)
{
    struct socket *lane = lanes[lane_for(&request)];
    int r;

    request.serial = ++last_serial;
    *call = (struct warden_call)WARDEN_CALL_NONE;
    call->reply.serial = request.serial;
    waiters_init(&call->waiters);
    list_append(&pending, &call->link);
    while ((r = message_send(lane->fd, &request, sizeof request, &fd, fd >= 0)) == -EAGAIN)
        waiters_wait_always(&lane->writable);
    if (r < 0)
        lose_warden(r);
}

void warden_send(struct warden_call *call, struct warden_request request)
{
    warden_send_with_fd(call, request, -1);
}

int warden_wait(struct warden_call *call, struct error *err)
{
    while (!call->answered)
        waiters_wait_always(&call->waiters);
    if (call->reply.error.code < 0)
        *err = call->reply.error;
    return call->reply.error.code;
}

bool warden_answers_within(struct warden_call *call, int64_t duration_ms)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(duration_ms);

    while (!call->answered && waiters_wait(&call->waiters) != -ETIMEDOUT)
        fiber_yield();
    return call->answered;
}

int warden_check_fds(const struct warden_call *call, size_t count, struct error *err)
{
    if (call->fds[count - 1] >= 0)
        return 0;
    return error_set(
        err, -EUSERS,
        "the server is out of descriptors: kill some sandboxes, or raise its limit of open files");
}

void warden_call_close(struct warden_call *call)
{
    for (size_t i = 0; i < ARRAY_SIZE(call->fds); i++)
        close_fd(&call->fds[i]);
}

struct warden_request warden_request_for(enum warden_operation operation, const char *sandbox_id)
{
    struct warden_request request = {.operation = operation};

    text_copy(request.id, sizeof request.id, sandbox_id);
    return request;
}

int warden_ask(enum warden_operation operation, const char *sandbox_id, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call;

    warden_send(&call, warden_request_for(operation, sandbox_id));
    return warden_wait(&call, err);
}

int warden_list(enum warden_operation operation, json_t *set, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call;
    _auto_buffer_ struct buffer ids = {0};
    const char *id;

    warden_send(&call, warden_request_for(operation, ""));

    int r = warden_wait(&call, err);
    if (r == 0 && (r = fd_read_all(call.fds[0], ID_LIST_SIZE_MAX, &ids)) < 0)
        return error_system(err, r, "read a list of the warden's");
    for (struct cursor rest = buffer_cursor(&ids); cursor_string(&rest, &id);)
        json_object_set_new(set, id, json_true());
    return r;
}

void warden_end_stuck_sandbox(const char *sandbox_id)
{
    struct warden_request request = warden_request_for(WARDEN_DESTROY, sandbox_id);

    log_error("ending sandbox %s, which keeps its channel locked", sandbox_id);
    while (message_send(lanes[WARDEN_LANE_SLOW]->fd, &request, sizeof request, NULL, 0) == -EAGAIN)
        usleep(1000);
}
