#include "sandbox/lifecycle.h"

#include "base/text.h"
#include "sandbox/body.h"
#include "sandbox/moves.h"
#include "sandbox/parking.h"
#include "sandbox/shares.h"
#include "sandbox/unheard.h"
#include "sandbox/volumes.h"

static int load(const struct sandbox_row *row, void *unused, struct error *err)
{
    _auto_template_ struct sandbox_template *from = template_by_id(row->template_id);
    struct sandbox_options options;
    enum sandbox_state state;
    enum isolation isolation;

    if (!from || !sandbox_state_parse(row->state, &state) || !isolation_parse(row->isolation, &isolation))
        return error_set(
            err, -EBADMSG,
            "sandbox %s has a template, state or tier that this hutch does not know: upgrade hutch", row->id);
    if (options_decode(row->options, &options, err) < 0) {
        error_prepend(err, "cannot load sandbox %s", row->id);
        return err->code;
    }

    _auto_sandbox_ struct sandbox *sandbox = sandbox_new(row->team, from, isolation, &options);
    text_copy(sandbox->id, sizeof sandbox->id, row->id);
    text_copy(sandbox->body, sizeof sandbox->body, *row->body ? row->body : row->id);
    text_copy(sandbox->hibernation, sizeof sandbox->hibernation, row->hibernation);
    text_copy(sandbox->access_token, sizeof sandbox->access_token, row->access_token);
    text_copy(sandbox->traffic_token, sizeof sandbox->traffic_token, row->traffic_token);
    sandbox->state = state;
    sandbox->is_inherited = true;
    sandbox->started_at_ms = row->started_at_ms;
    sandbox->end_at_ms = row->end_at_ms;
    sandbox->sent_bytes = row->sent_bytes;
    registry_add(sandbox);
    return 0;
}

static void remove_all(enum warden_operation operation, json_t *ids)
{
    struct error err;
    const char *id;
    json_t *unused;

    json_object_foreach (ids, id, unused)
        if (warden_ask(operation, id, &err) < 0)
            log_error("%s", err.message);
}

/* Leaves in the sets what the database does not know. */
static void strike_known(json_t *bodies, json_t *snapshot_ids, json_t *volume_ids, struct buffer *ret_stale)
{
    list_for_each (struct sandbox, sandbox, &sandboxes, by_age) {
        json_object_del(bodies, sandbox->body);
        /* It was resumed just before a power loss. */
        if (*sandbox->hibernation && json_object_del(snapshot_ids, sandbox->hibernation) < 0) {
            *sandbox->hibernation = '\0';
            sandbox->state = SANDBOX_STRANDED;
        }
    }
    list_for_each (struct snapshot, snapshot, &snapshots, link) {
        _auto_sandbox_ struct sandbox *owner = registry_find(snapshot->sandbox_id);

        if (json_object_del(snapshot_ids, snapshot->id) < 0 || (snapshot->is_checkpoint && !owner))
            buffer_add(ret_stale, &(void *){snapshot_ref(snapshot)}, sizeof(void *));
    }
    list_for_each (struct volume, volume, &volumes, link)
        json_object_del(volume_ids, volume->id);
}

static void forget_stale(struct cursor stale)
{
    struct error err;

    for (void *item; cursor_copy(&stale, (void *)&item, sizeof item);) {
        _auto_snapshot_ struct snapshot *snapshot = item;

        if (snapshot_forget(snapshot, &err) < 0)
            log_error("%s", err.message);
    }
}

static void adopt_all(void)
{
    _auto_buffer_ struct buffer ids = {0};
    struct error err;
    const char *id;

    registry_list_ids(&ids);
    for (struct cursor rest = buffer_cursor(&ids); cursor_string(&rest, &id);) {
        _auto_sandbox_ struct sandbox *sandbox = registry_find(id);

        /* It stays listed, so that it can be killed, and the others are served. */
        if (sandbox && (sandbox_undo_broken_move(sandbox, &err) < 0 ||
                        (sandbox->state != SANDBOX_GONE && sandbox_adopt(sandbox, &err) < 0)))
            log_error("cannot take over sandbox %s: %s", id, err.message);
        if (sandbox && sandbox_is_hidden(sandbox))
            sandbox_kill(sandbox, &err);
    }
}

/* The agent has kept the end of a command. All else that was owed is lost with the server that owed it. */
static void take_over_due(struct audit_event event, int64_t since_ms)
{
    _auto_sandbox_ struct sandbox *sandbox = registry_find(event.sandbox);

    if (sandbox && unheard_can_await(event.type)) {
        unheard_await(sandbox, event, since_ms, &(struct excerpt){0});
        return;
    }
    json_object_set_new(event.data, "error", json_string("the server stopped first"));
    audit_record(event);
}

int sandboxes_recover(struct error *err)
{
    _auto_json_ json_t *bodies = json_object(), *snapshot_ids = json_object(), *volume_ids = json_object();
    _auto_buffer_ struct buffer stale = {0};

    if (warden_list(WARDEN_LIST_SANDBOXES, bodies, err) < 0 ||
        warden_list(WARDEN_LIST_SNAPSHOTS, snapshot_ids, err) < 0 ||
        warden_list(WARDEN_LIST_VOLUMES, volume_ids, err) < 0 || store_each_sandbox(load, NULL, err) < 0 ||
        volumes_open(err) < 0 || snapshots_open(err) < 0)
        return err->code;
    strike_known(bodies, snapshot_ids, volume_ids, &stale);
    forget_stale(buffer_cursor(&stale));
    if (audit_each_due(take_over_due, err) < 0)
        return err->code;
    remove_all(WARDEN_DESTROY, bodies);
    adopt_all();
    /* Only now has a save that our predecessor began come to its end. */
    remove_all(WARDEN_DELETE_SNAPSHOT, snapshot_ids);
    remove_all(WARDEN_DELETE_VOLUME, volume_ids);
    if (shares_reconcile(err) < 0)
        return err->code;
    sandboxes_pay_owed_time();
    return 0;
}
