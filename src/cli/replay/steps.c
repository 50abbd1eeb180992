/* What each type of event comes to, in the order of the trail. */
#include "cli/replay/replay.h"

#include "base/fiber.h"
#include "base/text.h"
#include "cli/client/remote_files.h"

/* While a command runs in the background, the time between two steps may be what it needs to get ready. */
#define PAUSE_MS_MAX 10000

const char replay_types[] =
    "sandbox.create,sandbox.rollback,sandbox.undo,process.start,process.end,process.detach,process.signal,"
    "terminal.start,cell,context,file.content,file.write,file.mkdir,file.move,file.remove,"
    "network.update,network.allow";

static struct remote_sandbox as_user_of(const struct replay *replay, const json_t *event)
{
    struct remote_sandbox sandbox = replay->sandbox;

    sandbox.user = json_string_value(json_object_get(data_of(event), "user"));
    return sandbox;
}

/* A refusal is a result. Anything else, such as a server that is gone, is our own failure. */
static int judge_call(struct replay *replay, const json_t *event, int r, const struct error *err)
{
    replay->step_count++;
    if (r != -ENOENT && r != -EEXIST && r != -EREMOTEIO)
        return MIN_OF(r, 0);
    return replay_differ(replay, event, "outcome", json_object(),
                         json_pack("{so}", "error", json_text(err->message)));
}

static int write_content(struct replay *replay, const json_t *event, struct error *err)
{
    const struct remote_sandbox sandbox = as_user_of(replay, event);
    const char *path = json_get_text(data_of(event), "path");
    _auto_buffer_ struct buffer content = {0};
    _auto_call_ struct http_client *call = NULL;

    if (json_get_integer(json_object_get(data_of(event), "output"), "kept") > 0 &&
        remote_trail_read_output(&replay->outputs, event, &content, err) < 0)
        return err->code;
    if (json_object_get(data_of(event), "has_metadata"))
        replay_omit(replay, event, "the metadata of %s is not recorded", path);
    json_object_set_new(replay->written, path, json_true());

    int r = remote_files_begin_write(&sandbox, path, &call, err);
    if (r >= 0 && content.size > 0)
        r = client_write(call, buffer_cursor(&content), false, err);
    return judge_call(replay, event, r < 0 ? r : remote_files_end_write(call, err), err);
}

static int check_uploads(struct replay *replay, const json_t *event, struct error *err)
{
    json_t *path;
    size_t i;

    json_array_foreach (json_object_get(data_of(event), "paths"), i, path)
        if (json_object_del(replay->written, json_string_value(path) ?: "") < 0)
            replay_omit(replay, event, "the upload %s was not kept: raise audit.uploads",
                        json_string_value(path) ?: "");
    return 0;
}

static int change_file(struct replay *replay, const json_t *event, const char *procedure,
                       const char *path_field, struct error *err)
{
    const struct remote_sandbox sandbox = as_user_of(replay, event);
    json_t *message =
        json_pack("{sO? sO*}", path_field, json_array_get(json_object_get(data_of(event), "paths"), 0),
                  "destination", json_object_get(data_of(event), "destination"));

    return judge_call(replay, event, remote_sandbox_call(&sandbox, procedure, message, NULL, err), err);
}

static int make_folder(struct replay *replay, const json_t *event, struct error *err)
{
    return change_file(replay, event, "/filesystem.Filesystem/MakeDir", "path", err);
}

static int move_file(struct replay *replay, const json_t *event, struct error *err)
{
    return change_file(replay, event, "/filesystem.Filesystem/Move", "source", err);
}

static int remove_file(struct replay *replay, const json_t *event, struct error *err)
{
    return change_file(replay, event, "/filesystem.Filesystem/Remove", "path", err);
}

static int update_network(struct replay *replay, const json_t *event, struct error *err)
{
    return judge_call(replay, event, replay_update_network(replay, event, err), err);
}

static int allow_hosts(struct replay *replay, const json_t *event, struct error *err)
{
    json_t *body =
        json_pack("{so?}", "entries", json_loads(json_get_text(data_of(event), "subject"), 0, NULL));

    return judge_call(replay, event,
                      remote_sandbox_call_native(&replay->sandbox, "POST", "/network/allow", body, NULL, err),
                      err);
}

static const struct step {
    const char *type;
    int (*take)(struct replay *replay, const json_t *event, struct error *err);
    const char *why_not; /* without `take` */
    bool only_looks;
} steps[] = {
    {"process.start", .take = replay_start},
    {"process.end", .take = replay_end, .only_looks = true},
    {"process.signal", .take = replay_signal},
    {"cell.execute", .take = replay_cell},
    {"file.content", .take = write_content},
    {"file.write", .take = check_uploads},
    {"file.mkdir", .take = make_folder},
    {"file.move", .take = move_file},
    {"file.remove", .take = remove_file},
    {"network.update", .take = update_network},
    {"network.allow", .take = allow_hosts},
    {"terminal.start", .why_not = "a terminal is not replayed: what was typed is not recorded"},
    {"context.", .why_not = "contexts are not replayed: what they were made with is not recorded"},
    {"sandbox.rollback", .why_not = "a rollback is not replayed, so later results may differ"},
    {"sandbox.undo", .why_not = "an undo is not replayed, so later results may differ"},
};

static const struct step *find_step(const json_t *event)
{
    for (const struct step *step = steps; step < steps + ARRAY_SIZE(steps); step++)
        if (text_after(json_get_text(event, "type"), step->type))
            return step;
    return NULL;
}

static int keep_pace(const struct replay *replay, const json_t *before, const json_t *event,
                     struct error *err)
{
    int64_t from_ms, to_ms;

    if (list_empty(&replay->runs) || !rfc3339_parse(json_get_text(before, "time"), &from_ms) ||
        !rfc3339_parse(json_get_text(event, "time"), &to_ms) || to_ms <= from_ms)
        return 0;
    return fiber_sleep(MIN_OF(to_ms - from_ms, PAUSE_MS_MAX)) < 0
               ? error_set(err, -ECANCELED, "it was interrupted")
               : 0;
}

int replay_steps(struct replay *replay, struct error *err)
{
    int r = 0;

    for (size_t i = 0; i < json_array_size(replay->events) && r == 0; i++) {
        const json_t *event = json_array_get(replay->events, i);
        const struct step *step = find_step(event);
        const char *failure = json_string_value(json_object_get(data_of(event), "error"));

        if (!step)
            continue;
        /* What a rule or a quota refused then must not happen now. */
        if (failure && !step->only_looks)
            replay_omit(replay, event, "it is left out, since it failed: %s", failure);
        else if (!step->take)
            replay_omit(replay, event, "%s", step->why_not);
        else
            r = (step->only_looks ? 0 : keep_pace(replay, json_array_get(replay->events, i - 1), event, err))
                    ?: step->take(replay, event, err);
    }
    return r;
}
