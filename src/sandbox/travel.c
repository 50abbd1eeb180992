#include "sandbox/travel.h"

#include "base/random.h"
#include "base/text.h"
#include "sandbox/admission.h"
#include "sandbox/body.h"
#include "sandbox/fence.h"
#include "sandbox/journal.h"
#include "sandbox/metrics.h"
#include "sandbox/parking.h"
#include "sandbox/pod/pods.h"
#include "sandbox/starter.h"
#include "sandbox/tripwires.h"

#define RESUMED_FOR_MS 300000

int sandbox_save_as(struct sandbox *sandbox, const char *snapshot_id, unsigned flags,
                    uint64_t *ret_generation, struct error *err)
{
    struct warden_request request =
        body_request(sandbox, *sandbox->hibernation ? sandbox->hibernation : sandbox->body, WARDEN_SNAPSHOT);
    bool dumps = (flags & WARDEN_WITH_MEMORY) && !*sandbox->hibernation;
    _auto_(warden_call_close) struct warden_call call = WARDEN_CALL_NONE;

    if (check_not_pod(sandbox, "make snapshots, forks or diffs", err) < 0)
        return err->code;
    request.flags = flags | (*sandbox->hibernation ? WARDEN_OF_SNAPSHOT : 0);
    text_copy(request.snapshot_id, sizeof request.snapshot_id, snapshot_id);
    warden_send(&call, request);
    if (warden_wait(&call, err) < 0) {
        error_prepend(err, "cannot save the %s of sandbox %s", dumps ? "memory" : "files", sandbox->id);
        return warden_failed(err);
    }
    if (dumps)
        journal_add(sandbox, LOG_LEVEL_INFO, "sandbox.save", "server", "saved its memory");
    *ret_generation = call.reply.generation;
    return 0;
}

int sandbox_save(struct sandbox *sandbox, unsigned flags, struct snapshot **ret, struct error *err)
{
    _auto_snapshot_ struct snapshot *snapshot = snapshot_new(sandbox);
    int r = check_sandbox_is_here(sandbox, err)
                ?: sandbox_save_as(sandbox, snapshot->id, flags, &snapshot->generation, err);

    if (r < 0)
        return r;
    snapshot->has_memory = flags & WARDEN_WITH_MEMORY;
    *ret = take_pointer(&snapshot);
    return 0;
}

int sandbox_snapshot(struct sandbox *sandbox, bool with_memory, bool is_to_last, struct snapshot **ret,
                     struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);

    if (sandbox->state == SANDBOX_STOPPED || sandbox->state == SANDBOX_GONE || sandbox->pod)
        with_memory = false; /* It has none to lose. */
    if (with_memory && sandbox->state == SANDBOX_STRANDED)
        return error_set(err, -ESTALE,
                         "sandbox \"%s\" lost its memory while paused: set memory to false to save its files",
                         sandbox->id);
    /* A copy with its memory would run on in its place. */
    if (with_memory && (check_not_frozen_by_tripwire(sandbox, err) < 0 ||
                        check_memory_can_be_saved(sandbox->isolation, err) < 0))
        return err->code;
    return sandbox_save(sandbox, (with_memory ? WARDEN_WITH_MEMORY : 0) | (is_to_last ? WARDEN_LASTING : 0),
                        ret, err);
}

/* A volume that was deleted can be made again. */
static bool have_same_places(const json_t *mounts, const json_t *others)
{
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const json_t *mount = json_array_get(mounts, i), *other = json_array_get(others, i);

        if (!json_equal(json_object_get(mount, "name"), json_object_get(other, "name")) ||
            !json_equal(json_object_get(mount, "path"), json_object_get(other, "path")))
            return false;
    }
    return json_array_size(mounts) == json_array_size(others);
}

int check_files_fit(const struct snapshot *snapshot, enum isolation isolation, uint64_t disk,
                    struct error *err)
{
    if (isolation_is_machine(isolation) && isolation_is_machine(snapshot->isolation) &&
        disk < snapshot->options.limits.disk)
        return error_set(
            err, -EINVAL,
            "the snapshot's disk has %llu MB and cannot shrink: give hutch.disk_mb at least that",
            snapshot->options.limits.disk / MIB);
    if (isolation_is_machine(isolation) == isolation_is_machine(snapshot->isolation))
        return 0;
    return error_set(
        err, -EINVAL,
        "the snapshot is of the %s tier, whose files the %s tier cannot read: use a sandbox of its own tier",
        isolation_name(snapshot->isolation), isolation_name(isolation));
}

int check_memory_fits(const struct snapshot *snapshot, const struct sandbox_options *options,
                      enum isolation isolation, struct error *err)
{
    const char *other =
        isolation != snapshot->isolation                                 ? "tier"
        : !have_same_places(options->volumes, snapshot->options.volumes) ? "volumeMounts"
        : options->shares != snapshot->options.shares &&
                !json_equal(options->shares, snapshot->options.shares)
            ? "hutch.shares"
        : options->limits.pids > snapshot->options.limits.pids ? "hutch.pids"
        : isolation_is_machine(isolation) && options->limits.memory != snapshot->options.limits.memory
            ? "hutch.memory_mb"
            : NULL;

    if (other)
        return error_set(err, -EINVAL,
                         "the snapshot's processes need the %s that they were saved with: keep that, or use "
                         "a snapshot of files only",
                         other);
    return check_memory_can_be_saved(isolation, err);
}

static int swap_body(struct sandbox *sandbox, const char *fresh, struct warden_call *call,
                     enum channel_past past, struct error *err)
{
    int64_t most_ms = (int64_t)this_server->config.max_timeout_ms;
    int64_t left_ms =
        sandbox_is_paused(sandbox) ? MIN_OF(RESUMED_FOR_MS, most_ms) : sandbox->end_at_ms - clock_unix_ms();
    char old[SANDBOX_ID_SIZE];
    struct error leftover;

    text_copy(old, sizeof old, sandbox->body);
    text_copy(sandbox->body, sizeof sandbox->body, fresh);
    if (sandbox_run_for(sandbox, left_ms, err) < 0) {
        text_copy(sandbox->body, sizeof sandbox->body, old);
        body_destroy(fresh);
        return err->code;
    }
    body_disconnect(sandbox);

    int r = body_connect(sandbox, call, past, err);
    body_destroy(old);
    if (r == 0 && past == CHANNEL_NEW)
        starter_run_again(sandbox);
    if (r < 0 && sandbox_pause_now(sandbox, false, &leftover) < 0)
        log_error("%s", leftover.message);
    metrics_watch(sandbox);
    return r;
}

static int roll_back(struct sandbox *sandbox, const struct snapshot *snapshot, bool with_memory,
                     struct error *err)
{
    _auto_(warden_call_close) struct warden_call call = WARDEN_CALL_NONE;
    _auto_admission_ struct sandbox *admitted = NULL;
    char fresh[SANDBOX_ID_SIZE];

    if (check_not_frozen_by_tripwire(sandbox, err) < 0 || check_node_is_staying(err) < 0 ||
        admission_begin(sandbox, &admitted, err) < 0)
        return err->code;
    random_name(fresh, sizeof fresh);
    if (body_copy(fresh, snapshot->id, err) < 0 ||
        body_start(sandbox, fresh, with_memory ? snapshot->id : NULL, &call, err) < 0 ||
        warden_check_fds(&call, 2, err) < 0) {
        body_destroy(fresh);
        error_prepend(err, "cannot roll sandbox %s back", sandbox->id);
        return err->code;
    }
    return swap_body(sandbox, fresh, &call, with_memory ? CHANNEL_RESTORED : CHANNEL_NEW, err);
}

int sandbox_roll_back(struct sandbox *sandbox, struct snapshot *snapshot, bool with_memory, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);

    if (check_sandbox_is_here(sandbox, err) < 0 || check_not_pod(sandbox, "roll back", err) < 0)
        return err->code;
    if (template_tree(snapshot->from) != template_tree(sandbox->from))
        return error_set(err, -EINVAL,
                         "the snapshot is of another template than the sandbox: create a sandbox from it");
    if (check_files_fit(snapshot, sandbox->isolation, sandbox->options.limits.disk, err) < 0 ||
        (with_memory && check_memory_fits(snapshot, &sandbox->options, sandbox->isolation, err) < 0))
        return err->code;
    return roll_back(sandbox, snapshot, with_memory, err);
}

/* Gives its oldest and its newest, both borrowed. */
static size_t find_checkpoints(const struct sandbox *sandbox, struct snapshot **ret_oldest,
                               struct snapshot **ret_newest)
{
    size_t count = 0;

    list_for_each (struct snapshot, snapshot, &snapshots, link) {
        if (!snapshot->is_checkpoint || !text_equal(snapshot->sandbox_id, sandbox->id))
            continue;
        if (count++ == 0)
            *ret_oldest = snapshot;
        *ret_newest = snapshot;
    }
    return count;
}

void sandbox_drop_checkpoints(const struct sandbox *sandbox, size_t kept)
{
    struct snapshot *oldest = NULL, *newest = NULL;
    struct error err;

    while (find_checkpoints(sandbox, &oldest, &newest) > kept) {
        if (snapshot_forget(oldest, &err) < 0) {
            log_error("%s", err.message);
            return;
        }
    }
}

/* Only a snapshot tells for sure whether anything has changed, since it writes out what is still in memory.
 */
static bool are_the_same(const struct snapshot *a, const struct snapshot *b)
{
    return text_equal(a->body, b->body) && a->generation == b->generation;
}

int sandbox_checkpoint(struct sandbox *sandbox, struct error *err)
{
    if (sandbox->options.checkpoints == 0)
        return 0;

    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    _auto_snapshot_ struct snapshot *now = NULL;
    struct snapshot *oldest = NULL, *newest = NULL;

    if (sandbox->state != SANDBOX_RUNNING)
        return 0;
    if (sandbox_save(sandbox, 0, &now, err) < 0)
        return err->code;
    if (find_checkpoints(sandbox, &oldest, &newest) > 0 && are_the_same(newest, now))
        return 0;
    now->is_checkpoint = true;
    if (snapshot_keep(now, err) < 0)
        return err->code;
    sandbox_drop_checkpoints(sandbox, sandbox->options.checkpoints);
    return 0;
}

struct snapshot *sandbox_current_checkpoint(struct sandbox *sandbox)
{
    _auto_snapshot_ struct snapshot *now = NULL;
    struct snapshot *oldest = NULL, *newest = NULL;
    struct error ignored;

    if (find_checkpoints(sandbox, &oldest, &newest) == 0 || sandbox_save(sandbox, 0, &now, &ignored) < 0)
        return NULL;
    return find_checkpoints(sandbox, &oldest, &newest) > 0 && are_the_same(newest, now) ? snapshot_ref(newest)
                                                                                        : NULL;
}

void sandbox_retake_checkpoint(struct sandbox *sandbox, struct snapshot *checkpoint)
{
    _auto_snapshot_ struct snapshot *now = NULL;
    struct error err;
    int r = sandbox_save(sandbox, 0, &now, &err);

    if (r == 0) {
        now->is_checkpoint = true;
        r = snapshot_keep(now, &err) ?: snapshot_forget(checkpoint, &err);
    }
    if (r < 0)
        log_warn("%s", err.message);
}

int sandbox_undo(struct sandbox *sandbox, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    _auto_snapshot_ struct snapshot *now = NULL;
    struct snapshot *oldest = NULL, *newest = NULL;

    if (sandbox->options.checkpoints == 0)
        return error_set(err, -EALREADY,
                         "sandbox \"%s\" keeps no checkpoints: create it with the metadata hutch.checkpoints",
                         sandbox->id);
    if (sandbox_save(sandbox, 0, &now, err) < 0)
        return err->code;

    size_t count = find_checkpoints(sandbox, &oldest, &newest);
    if (count > 1 && are_the_same(newest, now)) {
        if (snapshot_forget(newest, err) < 0)
            return err->code;
        count = find_checkpoints(sandbox, &oldest, &newest);
    }
    if (count == 0 || are_the_same(newest, now))
        return error_set(err, -EALREADY, "sandbox \"%s\" has no earlier checkpoint to go back to",
                         sandbox->id);
    return roll_back(sandbox, newest, false, err) ?: snapshot_forget(newest, err) ?: (int)count - 1;
}
