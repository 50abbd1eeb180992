#include "api/mcp/closing.h"

#include "api/mcp/inner.h"
#include "api/mcp/mcp.h"
#include "sandbox/snapshots.h"

#define LOOK_AGAIN_MS 60000

static struct task sweeper;

static int delete_each(const struct caller *caller, const char *pattern, const json_t *ids, struct error *err)
{
    _auto_json_ json_t *copy = json_deep_copy(ids);

    for (size_t i = 0; i < json_array_size(copy); i++) {
        int r = inner_control(caller->key, "DELETE", pattern, json_string_value(json_array_get(copy, i)),
                              NULL, NULL, err);

        if (r < 0 && r != -ENOENT)
            return r;
    }
    return 0;
}

int session_discard(const struct caller *caller, struct error *err)
{
    struct session *session = caller->session;

    jobs_end(session);

    _auto_lock_ struct lock *turn = lock_take(&session->turn);
    if (delete_each(caller, "/sandboxes/{}", session->sandboxes, err) < 0 ||
        delete_each(caller, "/templates/{}", session->snapshots, err) < 0)
        return err->code;
    session_forget(session);
    return 0;
}

int session_suspend(const struct caller *caller, json_t *paused, struct error *err)
{
    jobs_end(caller->session);

    _auto_lock_ struct lock *turn = lock_take(&caller->session->turn);
    _auto_json_ json_t *ids = json_copy(caller->session->sandboxes);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        _auto_sandbox_ struct sandbox *sandbox = registry_find(json_string_value(json_array_get(ids, i)));

        if (!sandbox)
            continue;
        if (!sandbox_is_paused(sandbox) &&
            inner_control(caller->key, "POST", "/sandboxes/{}/pause", sandbox->id, NULL, NULL, err) < 0)
            return err->code;
        json_array_append(paused, json_array_get(ids, i));
    }
    return 0;
}

/* Nobody is there to ask for it, so this is the server's own doing, as with snapshot.retention. */
static void forget_abandoned(struct session *abandoned)
{
    _auto_session_ struct session *session = session_ref(abandoned);
    _auto_json_ json_t *ids = json_copy(session->snapshots);
    struct error err;

    session_forget(session);
    jobs_end(session);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        _auto_snapshot_ struct snapshot *snapshot =
            snapshot_find(session->team, json_string_value(json_array_get(ids, i)));

        if (!snapshot)
            continue;
        log_info("deleting snapshot %s, whose MCP session was abandoned", snapshot->id);
        if (snapshot_forget(snapshot, &err) < 0)
            log_error("%s", err.message);
    }
}

/* Sandboxes end by their own timers, which their owner may have changed, and a session outlasts them. */
static struct session *find_abandoned(int64_t *ret_sleep_ms)
{
    list_for_each (struct session, session, &sessions, link) {
        int64_t left_ms = session->used_at_ms + session->keep_ms - clock_unix_ms();

        if (left_ms <= 0) {
            session_prune(session);
            if (json_array_size(session->sandboxes) == 0 && session->running_jobs == 0)
                return session;
            left_ms = MIN_OF(session->keep_ms, LOOK_AGAIN_MS);
        }
        *ret_sleep_ms = MIN_OF(*ret_sleep_ms, left_ms);
    }
    return NULL;
}

static void sweep(void *unused)
{
    for (;;) {
        int64_t sleep_ms = NEVER;
        struct session *abandoned = find_abandoned(&sleep_ms);

        if (abandoned) {
            forget_abandoned(abandoned);
            continue;
        }

        _auto_(fiber_restore_deadline) int64_t outer =
            fiber_set_deadline(sleep_ms == NEVER ? NEVER : clock_monotonic_ms() + sleep_ms);
        if (waiters_wait(&sessions_changed) == -ECANCELED)
            return;
    }
}

int mcp_open(struct error *err)
{
    int r = sessions_load(err);

    if (r == 0)
        task_start(&sweeper, sweep, NULL);
    return r;
}

void mcp_close(void)
{
    task_stop(&sweeper);
}
