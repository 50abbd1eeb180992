/* A sandbox's start and end, and its adoption by a new server. */
#include "sandbox/lifecycle.h"

#include "sandbox/body.h"
#include "sandbox/endings.h"
#include "sandbox/metrics.h"
#include "sandbox/network.h"
#include "sandbox/warm.h"

#define REOPEN_MS 30000
#define KILL_PATIENCE_MS 5000

int sandbox_destroy(struct sandbox *sandbox, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call;
    bool never_ran = sandbox->state == SANDBOX_STARTING;

    /* First, so that whoever sees a stream cut already finds the sandbox gone. */
    sandbox->state = SANDBOX_GONE;
    registry_remove(sandbox);
    body_disconnect(sandbox);

    warden_send(&call, warden_request_for(WARDEN_DESTROY, sandbox->body));
    int r = store_delete_sandbox(sandbox->id, never_ran, err);
    sandbox_drop_hibernation(sandbox);
    if (sandbox->options.checkpoints > 0)
        sandbox_drop_checkpoints(sandbox, 0);
    return warden_wait(&call, err) < 0 ? warden_failed(err) : r;
}

static int strand(struct sandbox *sandbox, struct error *err)
{
    body_disconnect(sandbox);
    sandbox->state = SANDBOX_STRANDED;
    if (warden_ask(WARDEN_STOP, sandbox->body, err) < 0)
        return warden_failed(err);
    return sandbox_store(sandbox, SANDBOX_STRANDED, sandbox->end_at_ms, err);
}

static void record_ending(const struct sandbox *sandbox, const char *as_we_saw_it)
{
    struct error its = {0};

    if (sandbox->isolation != ISOLATION_CONTAINER)
        warden_ask(WARDEN_EXPLAIN, sandbox->body, &its);
    ending_record(sandbox->id, its.code == -EOWNERDEAD ? its.message : as_we_saw_it);
}

static void mourn(void *argument)
{
    _auto_sandbox_ struct sandbox *sandbox = argument;
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    struct error err;

    if (!sandbox->lost_because || !sandbox->channel)
        return;
    record_ending(sandbox, sandbox->lost_because);
    if ((sandbox->state == SANDBOX_FROZEN ? strand(sandbox, &err) : sandbox_destroy(sandbox, &err)) < 0)
        log_error("%s", err.message);
}

void sandbox_on_channel_lost(void *argument, const char *why)
{
    struct sandbox *sandbox = argument;

    sandbox->lost_because = why;
    fiber_spawn(mourn, sandbox_ref(sandbox));
}

static int add_row(const struct sandbox *sandbox, const struct receipt_row *receipt, struct error *err)
{
    _auto_buffer_ struct buffer options = {0};

    options_encode(&sandbox->options, &options);
    return store_add_sandbox(&(struct sandbox_row){.id = sandbox->id,
                                                   .team = sandbox->team,
                                                   .template_id = sandbox->from->id,
                                                   .state = sandbox_state_name(SANDBOX_RUNNING),
                                                   .isolation = isolation_name(sandbox->isolation),
                                                   .access_token = sandbox->access_token,
                                                   .traffic_token = sandbox->traffic_token,
                                                   .options = buffer_text(&options),
                                                   .body = sandbox->body,
                                                   .started_at_ms = sandbox->started_at_ms,
                                                   .end_at_ms = sandbox->end_at_ms},
                             receipt, err);
}

/* The row is written while the warden works. After a crash, either one without the other is removed. */
static int start_fresh(struct sandbox *sandbox, const struct receipt_row *receipt, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call = WARDEN_CALL_NONE;
    const struct warden_request request = body_request(sandbox, sandbox->body, WARDEN_CREATE);

    /* Where it may wait long for a kernel, its time starts afterwards. */
    if (sandbox->isolation != ISOLATION_CONTAINER) {
        if (!warm_take(&request, sandbox->body, &call) && body_await_start(&call, &request, err) < 0)
            return warden_failed(err);
        sandbox->end_at_ms = clock_unix_ms() + sandbox->options.timeout_ms;
        return add_row(sandbox, receipt, err) ?: body_connect(sandbox, &call, CHANNEL_NEW, err);
    }

    warden_send(&call, request);
    int r = add_row(sandbox, receipt, err);
    if (warden_wait(&call, err) < 0)
        r = warden_failed(err);
    return r ?: body_connect(sandbox, &call, CHANNEL_NEW, err);
}

static int start_copy(struct sandbox *sandbox, const struct snapshot *origin,
                      const struct receipt_row *receipt, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call = WARDEN_CALL_NONE;
    int r = body_copy(sandbox->body, origin->id, err)
                ?: body_start(sandbox, sandbox->body, origin->has_memory ? origin->id : NULL, &call, err)
                ?: body_connect(sandbox, &call, origin->has_memory ? CHANNEL_RESTORED : CHANNEL_NEW, err);

    /* It may have waited long for its turn. */
    sandbox->end_at_ms = clock_unix_ms() + sandbox->options.timeout_ms;
    return r ?: add_row(sandbox, receipt, err);
}

int sandbox_start(struct sandbox *sandbox, const struct snapshot *origin, const struct receipt_row *receipt,
                  struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    uint64_t most = this_server->config.max_sandboxes;
    struct error leftover;

    if (registry_count() >= most)
        return error_set(err, -EUSERS,
                         "the server has its most of %llu sandboxes: kill some, or raise sandbox.max_count",
                         (unsigned long long)most);
    registry_add(sandbox);

    int r = origin ? start_copy(sandbox, origin, receipt, err) : start_fresh(sandbox, receipt, err);
    if (r < 0) {
        if (sandbox_destroy(sandbox, &leftover) < 0)
            log_error("%s", leftover.message);
        error_prepend(err, "cannot create a sandbox");
        return r;
    }
    sandbox->state = SANDBOX_RUNNING;
    sandbox_plan(sandbox);
    return 0;
}

/* Whatever has its turn may be waiting for a guest that hangs. */
static void hurry_kill(void *argument)
{
    _auto_sandbox_ struct sandbox *sandbox = argument;
    struct error ignored;

    if (fiber_sleep(KILL_PATIENCE_MS) == 0 && sandbox->state != SANDBOX_GONE)
        warden_ask(WARDEN_STOP, sandbox->body, &ignored);
}

int sandbox_kill(struct sandbox *sandbox, struct error *err)
{
    if (sandbox->turn.held && sandbox->isolation != ISOLATION_CONTAINER)
        fiber_spawn(hurry_kill, sandbox_ref(sandbox));

    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);

    return sandbox->state == SANDBOX_GONE ? sandbox_not_found(sandbox, err) : sandbox_destroy(sandbox, err);
}

int sandbox_change_options(struct sandbox *sandbox, options_change *change, void *argument, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    _auto_(options_free) struct sandbox_options other = options_copy(&sandbox->options);
    _auto_buffer_ struct buffer encoded = {0};

    if (sandbox->state == SANDBOX_GONE)
        return sandbox_not_found(sandbox, err);
    if (change(&other, argument, err) < 0)
        return err->code;
    options_encode(&other, &encoded);
    if (store_update_options(sandbox->id, buffer_text(&encoded), err) < 0)
        return err->code;
    json_decref(sandbox->options.network);
    json_decref(sandbox->options.allow_internet_access);
    sandbox->options.network = take_pointer(&other.network);
    sandbox->options.allow_internet_access = take_pointer(&other.allow_internet_access);
    sandbox->options.retention = other.retention;
    sandbox_plan(sandbox);
    return network_apply(sandbox, err);
}

static int adopt(struct sandbox *sandbox, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call;
    bool should_have_processes = sandbox->state == SANDBOX_RUNNING || sandbox->state == SANDBOX_FROZEN;

    warden_send(&call, warden_request_for(WARDEN_REOPEN, sandbox->body));
    if (!warden_answers_within(&call, REOPEN_MS))
        warden_end_stuck_sandbox(sandbox->body);
    int r = warden_wait(&call, err);
    if (r == -ENOENT || (r == -ESRCH && sandbox->state == SANDBOX_RUNNING)) {
        record_ending(sandbox, "its processes were lost while the server was away");
        /* Its create may never have been answered, so a retry must make a new one. */
        sandbox->state = SANDBOX_STARTING;
        return sandbox_destroy(sandbox, err);
    }
    if (r == -ESRCH && sandbox->state != SANDBOX_WAKING)
        return sandbox->state == SANDBOX_FROZEN ? strand(sandbox, err) : 0;
    if (r < 0 && r != -ESRCH)
        return r;
    if (!should_have_processes)
        return warden_ask(WARDEN_STOP, sandbox->body, err);

    if ((r = body_connect(sandbox, &call, CHANNEL_OF_PREDECESSOR, err)) < 0)
        return r;
    metrics_watch(sandbox);
    /* The crash may have come in the middle of a pause, a resume or a snapshot. */
    if (warden_ask(sandbox->state == SANDBOX_FROZEN ? WARDEN_FREEZE : WARDEN_THAW, sandbox->body, err) < 0)
        log_warn("%s", err->message);
    return 0;
}

int sandbox_adopt(struct sandbox *sandbox, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    int r = adopt(sandbox, err);

    sandbox_plan(sandbox);
    return r;
}
