#include "cli/workspace/farewell.h"

#include "cli/cli.h"
#include "cli/client/console.h"
#include "cli/workspace/changes.h"

#include <stdio.h>

#define LINES_MAX 40

/* Files alone outlive a power loss, and hold no memory meanwhile. Its deadline may have paused it already. */
static int pause_sandbox(const struct remote_sandbox *sandbox, struct error *err)
{
    int r = remote_sandbox_control(sandbox, "POST", "/pause", json_pack("{sb}", "memory", false), NULL, err);

    return r == -EEXIST ? 0 : r;
}

/* The command may have outrun the census. A mount is compared with the folder as it then is, where a file
 * that is deleted later would look new. */
static int note_existing(const struct changes *changes, struct workspace *record, struct error *err)
{
    size_t size_before = json_object_size(record->known);

    for (const struct change *change = changes->items; change < changes->items + changes->count; change++) {
        _auto_json_ json_t *path = json_text(change->path);

        if (!record->baseline && change->is_chosen && change->before.mode && !S_ISDIR(change->before.mode) &&
            !json_object_get(record->known, json_string_value(path)))
            json_object_set_new(record->known, json_string_value(path), json_true());
    }
    return json_object_size(record->known) > size_before ? workspace_save(changes->sandbox, record, err) : 0;
}

static void show(struct changes *changes, size_t count, const char *state, bool json)
{
    const char *id = changes->sandbox->id;
    _auto_buffer_ struct buffer lines = {0};
    struct error ignored;

    if (json) {
        console_write_json(json_pack("{ss ss ss so sb sb}", "type", "workspace", "id", id, "state", state,
                                     "changes", changes_describe(changes), "commits",
                                     changes_move_refs(changes), "truncated", changes->is_truncated),
                           &ignored);
        return;
    }
    changes_format(changes, LINES_MAX, &lines);
    fputs(buffer_text(&lines), stderr);
    if (count == 0 && !changes_move_refs(changes))
        cli_fail("sandbox %s is %s, and has changed nothing: \"hutch kill %s\" ends it", id, state, id);
    else
        cli_fail(
            "sandbox %s is %s: \"hutch diff %s --patch\" shows its changes, and \"hutch apply %s\" writes "
            "them back%s",
            id, state, id, id, changes_move_refs(changes) ? " and fetches its commits" : "");
}

void workspace_farewell(const struct remote_sandbox *sandbox, const struct workspace *record, bool runs_on,
                        bool json)
{
    _auto_changes_ struct changes changes = {0};
    _auto_workspace_ struct workspace latest = {0};
    const char *state = runs_on ? "running" : "paused";
    struct error err;

    if (!runs_on && pause_sandbox(sandbox, &err) < 0) {
        if (err.code == -ENOENT)
            workspace_forget(sandbox);
        else
            cli_fail("cannot pause sandbox %s, which will pause at its deadline and keep its changes: %s",
                     sandbox->id, err.message);
        return;
    }
    if (changes_list(sandbox, record->baseline, &changes, &err) < 0) {
        cli_fail("sandbox %s is %s, but its changes cannot be listed: %s", sandbox->id, state, err.message);
        return;
    }

    size_t count = changes_choose(&changes, "");
    /* An apply may have added to the record while the command ran. */
    if (workspace_load(sandbox, &latest, &err) < 0 || note_existing(&changes, &latest, &err) < 0)
        cli_fail("%s", err.message);
    show(&changes, count, state, json);
    workspaces_prune(sandbox->server);
}
