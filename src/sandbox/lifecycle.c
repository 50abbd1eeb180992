/* A sandbox's start and end, and its adoption by a new server. */
#include "sandbox/lifecycle.h"

#include "base/random.h"
#include "sandbox/admission.h"
#include "sandbox/audited.h"
#include "sandbox/body.h"
#include "sandbox/endings.h"
#include "sandbox/fence.h"
#include "sandbox/furnish.h"
#include "sandbox/metrics.h"
#include "sandbox/network.h"
#include "sandbox/parking.h"
#include "sandbox/pod/pods.h"
#include "sandbox/run.h"
#include "sandbox/shares.h"
#include "sandbox/stale_rows.h"
#include "sandbox/starter.h"
#include "sandbox/survey.h"
#include "sandbox/teams.h"
#include "sandbox/warm.h"

#define REOPEN_MS 30000
#define KILL_PATIENCE_MS 5000

/* Those who await its commands record their ends, which belong before its own. */
static void record_end(struct sandbox *sandbox, const char *reason)
{
    waiters_wake(&sandbox->turn.released);
    if (sandbox->unheard_count > 0)
        fiber_yield();
    sandbox_audit_end(sandbox, reason);
}

int sandbox_destroy(struct sandbox *sandbox, const char *reason, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call = WARDEN_CALL_NONE;
    /* What would outlive a power loss must not come back after one. */
    const struct sandbox_deletion deletion = {sandbox->id, .never_ran = sandbox->state == SANDBOX_STARTING,
                                              .synced = sandbox_is_paused(sandbox) &&
                                                        sandbox->state != SANDBOX_FROZEN};
    struct survey *survey = reason ? survey_of_remains(sandbox) : NULL;
    bool is_left_to_survey = survey_ends_body(survey);
    struct warden_request request = warden_request_for(WARDEN_DESTROY, sandbox->body);

    /* First, so that whoever sees a stream cut already finds the sandbox gone. */
    sandbox->state = SANDBOX_GONE;
    team_account(sandbox);
    registry_remove(sandbox);
    body_disconnect(sandbox);
    request.flags = survey ? WARDEN_KEEPS_FILES : 0;
    if (!is_left_to_survey)
        warden_send(&call, request);
    if (reason)
        record_end(sandbox, reason);

    bool row_is_gone = stale_row_delete(&deletion);
    sandbox_drop_hibernation(sandbox);
    if (sandbox->options.checkpoints > 0)
        sandbox_drop_checkpoints(sandbox, 0);

    int r = !is_left_to_survey && warden_wait(&call, err) < 0 ? warden_failed(err) : 0;
    pod_end(sandbox);
    /* After a crash, a row that is left would bring back a body that is left. */
    survey_begin(survey, &call.reply, !row_is_gone);
    return r;
}

int sandbox_shed(struct sandbox *sandbox, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);

    if (sandbox->state != SANDBOX_RUNNING)
        return sandbox_not_found(sandbox, err);
    sandbox->state = SANDBOX_GONE;
    registry_remove(sandbox);
    body_disconnect(sandbox);
    return store_delete_sandbox(&(struct sandbox_deletion){sandbox->id, .never_ran = true}, err);
}

/* Changes to a host's folder are somebody's work, so they are kept as if it had been paused. */
static bool outlives_its_processes(const struct sandbox *sandbox)
{
    return (sandbox->state == SANDBOX_FROZEN && sandbox->isolation != ISOLATION_POD) ||
           (sandbox->state == SANDBOX_RUNNING &&
            shares_have_mode(sandbox->options.shares, SHARE_COPY_ON_WRITE));
}

static int strand(struct sandbox *sandbox, struct error *err)
{
    bool was_running = sandbox->state == SANDBOX_RUNNING;

    sandbox_audit(sandbox, "sandbox.strand",
                  was_running ? "its processes were lost" : "its processes were lost while it was paused");
    body_disconnect(sandbox);
    sandbox->state = SANDBOX_STRANDED;
    if (was_running) {
        sandbox->end_at_ms = clock_unix_ms();
        sandbox_plan(sandbox);
    }
    if (warden_ask(WARDEN_STOP, sandbox->body, err) < 0)
        return warden_failed(err);
    return sandbox_store(sandbox, SANDBOX_STRANDED, sandbox->end_at_ms, err);
}

/* Returns the reason, which may lie in `its`. */
static const char *explain_ending(const struct sandbox *sandbox, const char *as_we_saw_it, struct error *its)
{
    its->code = 0;
    if (sandbox->isolation != ISOLATION_CONTAINER)
        warden_ask(WARDEN_EXPLAIN, sandbox->body, its);

    const char *why = its->code == -EOWNERDEAD ? its->message : as_we_saw_it;
    ending_record(sandbox->team, sandbox->id, why);
    return why;
}

static void mourn(void *argument)
{
    _auto_sandbox_ struct sandbox *sandbox = argument;
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    struct error its, err;

    if (!sandbox->lost_because || !sandbox->channel)
        return;

    const char *why = explain_ending(sandbox, sandbox->lost_because, &its);
    if ((outlives_its_processes(sandbox) ? strand(sandbox, &err) : sandbox_destroy(sandbox, why, &err)) < 0)
        log_error("%s", err.message);
}

void sandbox_on_channel_lost(void *argument, const char *why)
{
    struct sandbox *sandbox = argument;

    sandbox->lost_because = why;
    fiber_spawn(mourn, sandbox_ref(sandbox));
}

int sandbox_add_row(const struct sandbox *sandbox, const struct receipt_row *receipt, struct error *err)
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

/* For one that may have waited long for a kernel, its turn or its start command. Its time starts now. */
static int add_row_late(struct sandbox *sandbox, const struct receipt_row *receipt, struct error *err)
{
    sandbox->end_at_ms = clock_unix_ms() + sandbox->options.timeout_ms;
    return sandbox_add_row(sandbox, receipt, err);
}

/* The row is written while the warden works. After a crash, either one without the other is removed. */
static int start_quickly(struct sandbox *sandbox, const struct receipt_row *receipt, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call;
    struct warden_request request = body_request(sandbox, sandbox->body, WARDEN_CREATE);

    request.flags |= WARDEN_WITH_CAPTURE;
    warden_send(&call, request);

    int r = sandbox_add_row(sandbox, receipt, err);
    if (warden_wait(&call, err) < 0)
        r = warden_failed(err);
    return r ?: body_connect(sandbox, &call, CHANNEL_NEW, err);
}

static int start_cold(struct sandbox *sandbox, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call = WARDEN_CALL_NONE;
    const struct warden_request request = body_request(sandbox, sandbox->body, WARDEN_CREATE);
    _auto_buffer_ struct buffer output = {0}, end = {0};

    if (sandbox->isolation == ISOLATION_POD) {
        if (pod_start(sandbox, err) < 0)
            return err->code;
    } else if (body_await_start(&call, &request, err) < 0) {
        return warden_failed(err);
    } else if (body_connect(sandbox, &call, CHANNEL_NEW, err) < 0) {
        return err->code;
    }
    if (starter_run(sandbox, sandbox->start_output ?: &output, err) == 0)
        return 0;

    const struct error why = *err;
    keep_tail(&end, cursor_trim(buffer_cursor(&output)), ERROR_MESSAGE_SIZE / 2);
    return error_set(err, why.code, "%.200s%s%s", why.message, end.size > 0 ? ": " : "", buffer_text(&end));
}

static int start_copy(struct sandbox *sandbox, const struct snapshot *origin, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call = WARDEN_CALL_NONE;
    int r = body_copy(sandbox->body, origin->id, err)
                ?: body_start(sandbox, sandbox->body, origin->has_memory ? origin->id : NULL, &call, err)
                ?: body_connect(sandbox, &call, origin->has_memory ? CHANNEL_RESTORED : CHANNEL_NEW, err);

    if (r == 0 && !origin->has_memory)
        starter_run_again(sandbox);
    return r;
}

/* Returns 1 if it has started from a pool or from its template's warm image. */
static int start_warm(struct sandbox *sandbox, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call = WARDEN_CALL_NONE;
    struct error ignored;

    if (warm_take(sandbox, &call))
        return body_connect(sandbox, &call,
                            template_has_start(sandbox->from) ? CHANNEL_OF_PREDECESSOR : CHANNEL_NEW, err)
                   ?: 1;

    _auto_snapshot_ struct snapshot *image = warm_image_for(sandbox);
    if (!image)
        return 0;

    int r = start_copy(sandbox, image, err);
    if (r != -ENOTRECOVERABLE)
        return r ?: 1;
    /* As after a change of processor. The next sandbox makes another. */
    log_warn("the warm image of %s is dropped: %s", template_text(sandbox->from, "name"), err->message);
    snapshot_forget(image, &ignored);
    body_destroy(sandbox->body);
    random_name(sandbox->body, sizeof sandbox->body);
    return 0;
}

static int start_fresh(struct sandbox *sandbox, const struct receipt_row *receipt, struct error *err)
{
    int r = template_furnish(sandbox->from, sandbox->isolation, err)
                ?: sandbox->start_output || sandbox->isolation == ISOLATION_POD ? 0
                                                                                : start_warm(sandbox, err);

    if (r == 0 && sandbox->isolation == ISOLATION_CONTAINER && !template_has_start(sandbox->from))
        return start_quickly(sandbox, receipt, err);
    if (r == 0)
        r = start_cold(sandbox, err);
    return r < 0 ? r : add_row_late(sandbox, receipt, err);
}

int check_room_for_one_more(struct error *err)
{
    uint64_t most = this_server->config.max_sandboxes;

    if (registry_count() >= most)
        return error_set(err, -EUSERS,
                         "the server has its most of %llu sandboxes: kill some, or raise sandbox.max_count",
                         (unsigned long long)most);
    return check_node_is_staying(err);
}

int sandbox_start(struct sandbox *sandbox, const struct snapshot *origin, const struct receipt_row *receipt,
                  struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    _auto_admission_ struct sandbox *admitted = NULL;
    struct team *team = team_find(sandbox->team);
    struct error leftover;

    if (check_room_for_one_more(err) < 0 || admission_begin(sandbox, &admitted, err) < 0)
        return err->code;
    registry_add(sandbox);

    int r = origin ? start_copy(sandbox, origin, err) ?: add_row_late(sandbox, receipt, err)
                   : start_fresh(sandbox, receipt, err);
    if (r < 0) {
        if (sandbox_destroy(sandbox, NULL, &leftover) < 0)
            log_error("%s", leftover.message);
        if (!sandbox->start_output)
            error_prepend(err, "cannot create a sandbox");
        return r;
    }
    if (team)
        team->totals.sandboxes++;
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

int sandbox_kill_for(struct sandbox *sandbox, const char *reason, struct error *err)
{
    /* A departure that is under way then gives up. */
    if (sandbox_is_fenced(sandbox))
        sandbox->options.passage.is_doomed = true;
    else if (sandbox->turn.held && sandbox->isolation != ISOLATION_CONTAINER)
        fiber_spawn(hurry_kill, sandbox_ref(sandbox));

    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);

    if (check_sandbox_is_here(sandbox, err) < 0)
        return err->code;
    return sandbox_destroy(sandbox, reason, err);
}

int sandbox_kill(struct sandbox *sandbox, struct error *err)
{
    return sandbox_kill_for(sandbox, "it was killed", err);
}

/* Every change of its state ends with the release of its turn. */
bool sandbox_await_channel(struct sandbox *sandbox)
{
    while (!sandbox_channel(sandbox)) {
        if (sandbox->state == SANDBOX_GONE ||
            (sandbox_is_paused(sandbox) && !sandbox_has_kept_memory(sandbox)) ||
            waiters_wait(&sandbox->turn.released) < 0)
            return false;
    }
    return true;
}

int sandbox_change_options(struct sandbox *sandbox, options_change *change, void *argument, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    _auto_(options_free) struct sandbox_options other = options_copy(&sandbox->options);
    _auto_buffer_ struct buffer encoded = {0};

    if (check_sandbox_is_here(sandbox, err) < 0)
        return err->code;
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
    if (r == -ENOENT ||
        (r == -ESRCH && sandbox->state == SANDBOX_RUNNING && !outlives_its_processes(sandbox))) {
        struct error its;
        const char *why = explain_ending(sandbox, "its processes were lost while the server was away", &its);

        /* Its create may never have been answered, so a retry must make a new one. */
        sandbox->state = SANDBOX_STARTING;
        return sandbox_destroy(sandbox, why, err);
    }
    if (r == -ESRCH && sandbox->state != SANDBOX_WAKING)
        return outlives_its_processes(sandbox) ? strand(sandbox, err) : 0;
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
    int r = sandbox->isolation == ISOLATION_POD ? pod_adopt(sandbox, err) : adopt(sandbox, err);

    sandbox_plan(sandbox);
    return r;
}
