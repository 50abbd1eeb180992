#include "sandbox/lifecycle.h"

#include "base/random.h"
#include "base/text.h"
#include "sandbox/admission.h"
#include "sandbox/approvals.h"
#include "sandbox/body.h"
#include "sandbox/fence.h"
#include "sandbox/metrics.h"
#include "sandbox/parking.h"
#include "sandbox/pod/pods.h"
#include "sandbox/starter.h"
#include "sandbox/travel.h"
#include "sandbox/tripwires.h"

/* Stored first: after a crash, adoption finishes what the row says. */
int sandbox_pause_now(struct sandbox *sandbox, bool keep_memory, struct error *err)
{
    enum sandbox_state state = keep_memory ? SANDBOX_FROZEN : SANDBOX_STOPPED;
    int64_t now_ms = clock_unix_ms();
    struct error ignored;

    if (!keep_memory)
        body_flush(sandbox);

    int r = sandbox_store(sandbox, state, now_ms, err);
    if (r < 0 && !keep_memory)
        warden_ask(WARDEN_THAW, sandbox->body, &ignored);
    if (r < 0)
        return r;
    if (keep_memory && warden_ask(WARDEN_FREEZE, sandbox->body, err) < 0) {
        sandbox_store(sandbox, SANDBOX_RUNNING, sandbox->end_at_ms, &ignored);
        return warden_failed(err);
    }
    sandbox->state = state;
    sandbox->end_at_ms = now_ms;
    sandbox->hibernate_not_before_ms = 0;
    sandbox_plan(sandbox);
    approvals_withdraw(sandbox, "the sandbox was paused");
    channel_cut_calls(sandbox->channel);
    if (keep_memory)
        return 0;
    body_disconnect(sandbox);
    return warden_ask(WARDEN_STOP, sandbox->body, err) < 0 ? warden_failed(err) : 0;
}

int sandbox_pause(struct sandbox *sandbox, bool keep_memory, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);

    if (check_sandbox_is_here(sandbox, err) < 0)
        return err->code;
    if (sandbox_is_paused(sandbox))
        return sandbox_stay_paused(sandbox, err)
                   ?: error_set(err, -EALREADY, "sandbox \"%s\" is already paused", sandbox->id);
    return check_not_pod(sandbox, "pause", err)
               ?: sandbox_pause_now(sandbox, keep_memory || sandbox->options.tripwire, err);
}

/* Its layer stays, with its quota. The snapshot's copy of it is for a resume that fails half way. */
int sandbox_hibernate(struct sandbox *sandbox, struct error *err)
{
    char id[SANDBOX_ID_SIZE];
    uint64_t generation;

    random_name(id, sizeof id);
    if (sandbox_save_as(sandbox, id, WARDEN_WITH_MEMORY | WARDEN_LASTING, &generation, err) < 0)
        return err->code;
    text_copy(sandbox->hibernation, sizeof sandbox->hibernation, id);
    if (sandbox_store(sandbox, SANDBOX_HIBERNATED, sandbox->end_at_ms, err) < 0) {
        sandbox_drop_hibernation(sandbox);
        return err->code;
    }
    body_disconnect(sandbox);

    int r = warden_ask(WARDEN_STOP, sandbox->body, err);
    sandbox->state = SANDBOX_HIBERNATED;
    return r < 0 ? warden_failed(err) : 0;
}

static int extend(struct sandbox *sandbox, int64_t timeout_ms, struct error *err)
{
    return clock_unix_ms() + timeout_ms <= sandbox->end_at_ms ? 0 : sandbox_run_for(sandbox, timeout_ms, err);
}

int sandbox_set_timeout(struct sandbox *sandbox, int64_t timeout_ms, bool only_extend, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);

    if (check_sandbox_is_here(sandbox, err) < 0)
        return err->code;
    if (sandbox_is_paused(sandbox))
        return error_set(err, -EALREADY, "sandbox \"%s\" is paused and has no deadline: connect to it first",
                         sandbox->id);
    return only_extend ? extend(sandbox, timeout_ms, err) : sandbox_run_for(sandbox, timeout_ms, err);
}

static int enter(struct sandbox *sandbox, enum sandbox_state state, struct error *err)
{
    int r = sandbox->state == state ? 0 : sandbox_store(sandbox, state, sandbox->end_at_ms, err);

    if (r == 0)
        sandbox->state = state;
    return r;
}

/* The processes of an earlier try may have run for a moment, and changed its files. */
static int renew_layer(struct sandbox *sandbox, struct error *err)
{
    char old[SANDBOX_ID_SIZE], fresh[SANDBOX_ID_SIZE];

    random_name(fresh, sizeof fresh);
    text_copy(old, sizeof old, sandbox->body);
    if (body_copy(fresh, sandbox->hibernation, err) < 0)
        return err->code;
    text_copy(sandbox->body, sizeof sandbox->body, fresh);

    int r = enter(sandbox, SANDBOX_HIBERNATED, err);
    text_copy(sandbox->body, sizeof sandbox->body, r < 0 ? old : fresh);
    body_destroy(r < 0 ? fresh : old);
    return r;
}

static int start_again(struct sandbox *sandbox, bool with_memory, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call = WARDEN_CALL_NONE;

    if (sandbox->state == SANDBOX_FROZEN)
        body_flush(sandbox);
    if ((with_memory && check_memory_can_be_saved(sandbox->isolation, err) < 0) ||
        (sandbox->state == SANDBOX_WAKING && renew_layer(sandbox, err) < 0) ||
        enter(sandbox, with_memory ? SANDBOX_WAKING : SANDBOX_STOPPED, err) < 0)
        return err->code;
    if (!with_memory)
        sandbox_drop_hibernation(sandbox);
    body_disconnect(sandbox);
    if (body_start(sandbox, sandbox->body, with_memory ? sandbox->hibernation : NULL, &call, err) < 0 ||
        body_connect(sandbox, &call, with_memory ? CHANNEL_RESTORED : CHANNEL_NEW, err) < 0)
        return err->code;
    if (!with_memory)
        starter_run_again(sandbox);
    return 0;
}

static int refuse_without_memory(const struct sandbox *sandbox, const char *why, struct error *err)
{
    return error_set(err, -ESTALE,
                     "sandbox \"%s\" stays paused, since %.330s: connect with memory set to false to start "
                     "it from its files",
                     sandbox->id, why);
}

int sandbox_resume_now(struct sandbox *sandbox, int64_t timeout_ms, bool from_disk, struct error *err)
{
    _auto_admission_ struct sandbox *admitted = NULL;
    bool thaws = sandbox->state == SANDBOX_FROZEN && !from_disk;
    struct error other;
    int r;

    if (check_sandbox_is_here(sandbox, err) < 0)
        return err->code;
    if (check_not_frozen_by_tripwire(sandbox, err) < 0)
        return err->code;
    if (sandbox->state == SANDBOX_RUNNING)
        return extend(sandbox, timeout_ms, err);
    if (from_disk && check_not_pod(sandbox, "start again from its files", err) < 0)
        return err->code;
    if (sandbox->state == SANDBOX_STRANDED && !from_disk)
        return refuse_without_memory(sandbox, "it lost its memory, as happens when the host restarts", err);

    if (check_node_is_staying(err) < 0 || admission_begin(sandbox, &admitted, err) < 0)
        return err->code;

    /* Mounting its files again counts as a change, and would leave an undo that does nothing. */
    _auto_snapshot_ struct snapshot *checkpoint = thaws ? NULL : sandbox_current_checkpoint(sandbox);

    /* Stored last: after a crash it is still paused, and its files are safe. */
    if (thaws)
        r = warden_ask(WARDEN_THAW, sandbox->body, err) < 0 ? warden_failed(err) : 0;
    else
        r = start_again(sandbox, *sandbox->hibernation && !from_disk, err);
    if (r == 0 && (r = sandbox_run_for(sandbox, timeout_ms, err)) == 0) {
        metrics_watch(sandbox);
        if (checkpoint)
            sandbox_retake_checkpoint(sandbox, checkpoint);
        return 1;
    }

    if (sandbox->state != SANDBOX_FROZEN)
        body_disconnect(sandbox);
    warden_ask(sandbox->state == SANDBOX_FROZEN ? WARDEN_FREEZE : WARDEN_STOP, sandbox->body, &other);
    other = *err;
    return r == -ENOTRECOVERABLE || r == -ENOSYS ? refuse_without_memory(sandbox, other.message, err) : r;
}

int sandbox_resume(struct sandbox *sandbox, int64_t timeout_ms, bool from_disk, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);

    return sandbox_resume_now(sandbox, timeout_ms, from_disk, err);
}
