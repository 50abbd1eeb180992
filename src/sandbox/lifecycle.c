#include "sandbox/lifecycle.h"

#include "base/text.h"
#include "sandbox/journal.h"
#include "sandbox/metrics.h"
#include "sandbox/network.h"
#include "sandbox/warden_client.h"

#include <event2/event.h>

/* The wall clock can be stepped, and a failed pause is tried again. */
#define DEADLINE_RECHECK_MS 600000
#define DEADLINE_RETRY_MS 5000
#define REOPEN_MS 30000

static int not_found(const struct sandbox *sandbox, struct error *err)
{
    return error_set(err, -ENOENT, "sandbox \"%s\" was not found", sandbox->id);
}

/* Its errno is about root's files, and would mislead our caller's caller. */
static int warden_failed(struct error *err)
{
    if (err->code != -ENOSPC && err->code != -EUSERS && err->code != -ERANGE)
        err->code = -EIO;
    return err->code;
}

static int save(const struct sandbox *sandbox, enum sandbox_state state, int64_t end_at_ms, struct error *err)
{
    return store_update_sandbox(sandbox->id, sandbox_state_name(state), end_at_ms, state == SANDBOX_STOPPED,
                                err);
}

static void disconnect(struct sandbox *sandbox)
{
    channel_free(&sandbox->channel);
    network_detach(sandbox);
}

static int destroy(struct sandbox *sandbox, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call;
    bool never_ran = sandbox->state == SANDBOX_STARTING;

    /* First, so that whoever sees a stream cut already finds the sandbox gone. */
    sandbox->state = SANDBOX_GONE;
    registry_remove(sandbox);
    disconnect(sandbox);

    warden_send(&call, warden_request_for(WARDEN_DESTROY, sandbox->id));
    int r = store_delete_sandbox(sandbox->id, never_ran, err);
    return warden_wait(&call, err) < 0 ? warden_failed(err) : r;
}

static int strand(struct sandbox *sandbox, struct error *err)
{
    disconnect(sandbox);
    sandbox->state = SANDBOX_STRANDED;
    if (warden_ask(WARDEN_STOP, sandbox->id, err) < 0)
        return warden_failed(err);
    return save(sandbox, SANDBOX_STRANDED, sandbox->end_at_ms, err);
}

static void mourn(void *argument)
{
    _auto_sandbox_ struct sandbox *sandbox = argument;
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    struct error err;

    if (!sandbox->lost_because || !sandbox->channel)
        return;
    log_warn("sandbox %s has ended: %s", sandbox->id, sandbox->lost_because);
    if ((sandbox->state == SANDBOX_FROZEN ? strand(sandbox, &err) : destroy(sandbox, &err)) < 0)
        log_error("%s", err.message);
}

static void on_channel_lost(void *argument, const char *why)
{
    struct sandbox *sandbox = argument;

    sandbox->lost_because = why;
    fiber_spawn(mourn, sandbox_ref(sandbox));
}

static int connect_to(struct sandbox *sandbox, struct warden_call *call, bool is_fresh, struct error *err)
{
    if (warden_check_fds(call, 2, err) < 0)
        return err->code;
    sandbox->lost_because = NULL;
    sandbox->channel =
        channel_new(sandbox->id, call->fds[0], call->fds[1], is_fresh, on_channel_lost, sandbox);
    call->fds[0] = call->fds[1] = -1;
    return network_attach(sandbox, err) < 0 ? warden_failed(err) : 0;
}

static void expire(void *argument);

static void on_deadline(evutil_socket_t fd, short what, void *argument)
{
    fiber_spawn(expire, sandbox_ref(argument));
}

static void check_deadline_in(struct sandbox *sandbox, int64_t delay_ms)
{
    delay_ms = MAX_OF(0, MIN_OF(delay_ms, DEADLINE_RECHECK_MS));
    if (!sandbox->deadline && !(sandbox->deadline = evtimer_new(fiber_events(), on_deadline, sandbox)))
        abort();
    evtimer_add(sandbox->deadline, (&(struct timeval){delay_ms / 1000, delay_ms % 1000 * 1000}));
}

static void run_until(struct sandbox *sandbox, int64_t end_at_ms)
{
    sandbox->state = SANDBOX_RUNNING;
    sandbox->end_at_ms = end_at_ms;
    check_deadline_in(sandbox, end_at_ms - clock_unix_ms());
}

static struct warden_request launch_request(const struct sandbox *sandbox, enum warden_operation operation)
{
    struct warden_request request = warden_request_for(operation, sandbox->id);

    request.isolation = sandbox->isolation;
    request.limits = sandbox->options.limits;
    text_copy(request.template_id, sizeof request.template_id, sandbox->from->id);
    return request;
}

static int add_row(const struct sandbox *sandbox, const struct receipt_row *receipt, struct error *err)
{
    _auto_buffer_ struct buffer options = {0};

    options_encode(&sandbox->options, &options);
    return store_add_sandbox(&(struct sandbox_row){sandbox->id, sandbox->team, sandbox->from->id,
                                                   sandbox_state_name(SANDBOX_RUNNING),
                                                   isolation_name(sandbox->isolation), sandbox->access_token,
                                                   sandbox->traffic_token, buffer_text(&options),
                                                   sandbox->started_at_ms, sandbox->end_at_ms, 0},
                             receipt, err);
}

int sandbox_start(struct sandbox *sandbox, const struct receipt_row *receipt, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    _auto_(warden_call_close) struct warden_call call;
    struct error leftover;

    /* The row is written while the warden works. After a crash, either one without the other is removed. */
    registry_add(sandbox);
    warden_send(&call, launch_request(sandbox, WARDEN_CREATE));
    int r = add_row(sandbox, receipt, err);
    if (warden_wait(&call, err) < 0)
        r = warden_failed(err);
    if (r < 0 || (r = connect_to(sandbox, &call, true, err)) < 0) {
        if (destroy(sandbox, &leftover) < 0)
            log_error("%s", leftover.message);
        error_prepend(err, "cannot create a sandbox");
        return r;
    }
    run_until(sandbox, sandbox->end_at_ms);
    return 0;
}

int sandbox_kill(struct sandbox *sandbox, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);

    return sandbox->state == SANDBOX_GONE ? not_found(sandbox, err) : destroy(sandbox, err);
}

/* Stored first: after a crash, adoption finishes what the row says. */
static int pause_now(struct sandbox *sandbox, bool keep_memory, struct error *err)
{
    enum sandbox_state state = keep_memory ? SANDBOX_FROZEN : SANDBOX_STOPPED;
    int64_t now_ms = clock_unix_ms();
    struct error ignored;
    int r = save(sandbox, state, now_ms, err);

    if (r < 0)
        return r;
    if (keep_memory && warden_ask(WARDEN_FREEZE, sandbox->id, err) < 0) {
        save(sandbox, SANDBOX_RUNNING, sandbox->end_at_ms, &ignored);
        return warden_failed(err);
    }
    sandbox->state = state;
    sandbox->end_at_ms = now_ms;
    channel_cut_calls(sandbox->channel);
    if (keep_memory)
        return 0;
    disconnect(sandbox);
    return warden_ask(WARDEN_STOP, sandbox->id, err) < 0 ? warden_failed(err) : 0;
}

int sandbox_pause(struct sandbox *sandbox, bool keep_memory, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);

    if (sandbox->state == SANDBOX_GONE)
        return not_found(sandbox, err);
    if (sandbox_is_paused(sandbox))
        return error_set(err, -EALREADY, "sandbox \"%s\" is already paused", sandbox->id);
    return pause_now(sandbox, keep_memory, err);
}

static void expire(void *argument)
{
    _auto_sandbox_ struct sandbox *sandbox = argument;
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    enum on_timeout action = sandbox->options.on_timeout;
    int64_t left_ms = sandbox->end_at_ms - clock_unix_ms();
    struct error err;

    if (sandbox->state != SANDBOX_RUNNING)
        return;
    if (left_ms > 0) {
        check_deadline_in(sandbox, left_ms);
    } else if ((action == ON_TIMEOUT_KILL ? destroy(sandbox, &err)
                                          : pause_now(sandbox, action == ON_TIMEOUT_FREEZE, &err)) < 0) {
        log_error("sandbox %s is past its deadline: %s", sandbox->id, err.message);
        check_deadline_in(sandbox, DEADLINE_RETRY_MS);
    } else if (action != ON_TIMEOUT_KILL) {
        journal_add(sandbox, LOG_LEVEL_INFO, "sandbox.pause", "server", "paused at its deadline");
    }
}

static int move_deadline(struct sandbox *sandbox, int64_t timeout_ms, bool only_extend, struct error *err)
{
    int64_t end_at_ms = clock_unix_ms() + timeout_ms;

    if (only_extend && end_at_ms <= sandbox->end_at_ms)
        return 0;

    int r = save(sandbox, SANDBOX_RUNNING, end_at_ms, err);
    if (r == 0)
        run_until(sandbox, end_at_ms);
    return r;
}

int sandbox_set_timeout(struct sandbox *sandbox, int64_t timeout_ms, bool only_extend, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);

    if (sandbox->state == SANDBOX_GONE)
        return not_found(sandbox, err);
    if (sandbox_is_paused(sandbox))
        return error_set(err, -EALREADY, "sandbox \"%s\" is paused and has no deadline: connect to it first",
                         sandbox->id);
    return move_deadline(sandbox, timeout_ms, only_extend, err);
}

static int boot(struct sandbox *sandbox, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call = WARDEN_CALL_NONE;
    int r;

    if (sandbox->state != SANDBOX_STOPPED &&
        (r = save(sandbox, SANDBOX_STOPPED, sandbox->end_at_ms, err)) < 0)
        return r;
    sandbox->state = SANDBOX_STOPPED;
    disconnect(sandbox);
    warden_send(&call, launch_request(sandbox, WARDEN_BOOT));
    if (warden_wait(&call, err) < 0)
        return warden_failed(err);
    metrics_forget(sandbox);
    return connect_to(sandbox, &call, true, err);
}

int sandbox_resume(struct sandbox *sandbox, int64_t timeout_ms, bool from_disk, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    struct error ignored;
    int r;

    if (sandbox->state == SANDBOX_GONE)
        return not_found(sandbox, err);
    if (sandbox->state == SANDBOX_RUNNING)
        return move_deadline(sandbox, timeout_ms, true, err);
    if (sandbox->state == SANDBOX_STRANDED && !from_disk)
        return error_set(err, -ESTALE,
                         "sandbox \"%s\" lost its memory while paused, as happens when the host restarts: "
                         "connect with memory set to false to start it from its files",
                         sandbox->id);

    /* Stored last: after a crash it is still paused, and its files are safe. */
    bool thaw = sandbox->state == SANDBOX_FROZEN && !from_disk;
    if (thaw ? warden_ask(WARDEN_THAW, sandbox->id, err) < 0 && warden_failed(err) : boot(sandbox, err) < 0)
        return err->code;
    if ((r = move_deadline(sandbox, timeout_ms, false, err)) < 0) {
        if (!thaw)
            disconnect(sandbox);
        warden_ask(thaw ? WARDEN_FREEZE : WARDEN_STOP, sandbox->id, &ignored);
        return r;
    }
    metrics_watch(sandbox);
    return 1;
}

int sandbox_change_network(struct sandbox *sandbox, network_change *change, void *argument, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    _auto_(options_free) struct sandbox_options other = {0};
    _auto_buffer_ struct buffer before = {0}, after = {0};

    if (sandbox->state == SANDBOX_GONE)
        return not_found(sandbox, err);
    options_encode(&sandbox->options, &before);
    if (options_decode(buffer_text(&before), &other, err) < 0 || change(&other, argument, err) < 0)
        return err->code;
    options_encode(&other, &after);
    if (store_update_options(sandbox->id, buffer_text(&after), err) < 0)
        return err->code;
    json_decref(sandbox->options.network);
    json_decref(sandbox->options.allow_internet_access);
    sandbox->options.network = take_pointer(&other.network);
    sandbox->options.allow_internet_access = take_pointer(&other.allow_internet_access);
    return network_apply(sandbox, err);
}

int sandbox_adopt(struct sandbox *sandbox, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    _auto_(warden_call_close) struct warden_call call;

    if (sandbox->state == SANDBOX_RUNNING)
        run_until(sandbox, sandbox->end_at_ms);
    warden_send(&call, warden_request_for(WARDEN_REOPEN, sandbox->id));
    if (!warden_answers_within(&call, REOPEN_MS))
        warden_end_stuck_sandbox(sandbox->id);
    int r = warden_wait(&call, err);
    if (r == -ENOENT || (r == -ESRCH && sandbox->state == SANDBOX_RUNNING)) {
        log_info("sandbox %s ended while the server was away", sandbox->id);
        sandbox->state =
            SANDBOX_STARTING; /* Its create may never have been answered, so a retry must make a new one. */
        return destroy(sandbox, err);
    }
    if (r == -ESRCH)
        return sandbox->state == SANDBOX_FROZEN ? strand(sandbox, err) : 0;
    if (r < 0)
        return r;
    if (sandbox->state == SANDBOX_STOPPED || sandbox->state == SANDBOX_STRANDED)
        return warden_ask(WARDEN_STOP, sandbox->id, err);

    if ((r = connect_to(sandbox, &call, false, err)) < 0)
        return r;
    metrics_watch(sandbox);
    /* The crash may have come in the middle of a pause or a resume. */
    if (warden_ask(sandbox->state == SANDBOX_FROZEN ? WARDEN_FREEZE : WARDEN_THAW, sandbox->id, err) < 0)
        log_warn("%s", err->message);
    return 0;
}
