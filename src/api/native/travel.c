#include "api/native/handlers.h"

#include "api/e2b/create_options.h"
#include "api/e2b/handlers.h"
#include "sandbox/travel.h"

int handle_rollback(struct request *request, struct error *err)
{
    static const char *const known[] = {"snapshot", "memory", NULL};
    _auto_snapshot_ struct snapshot *snapshot = NULL;
    const char *name = "";

    if (request_read_json(request, err) < 0 || refuse_other_fields(request->body, "", known, err) < 0 ||
        json_field_string(request->body, "snapshot", &name, err) < 0)
        return err->code;
    if (!*name)
        return error_set(err, -EINVAL, "snapshot is missing: name the snapshot to go back to");
    if (find_snapshot(request, name, &snapshot, err) < 0)
        return err->code;

    bool with_memory = snapshot->has_memory;
    if (json_field_bool(request->body, "memory", &with_memory, err) < 0)
        return err->code;
    if (with_memory && !snapshot->has_memory)
        return error_set(err, -EINVAL, "snapshot \"%.200s\" holds only files: leave memory out", name);
    buffer_printf(&request->subject, "to %.200s (%s)", name, with_memory ? "with memory" : "files only");
    return sandbox_roll_back(request->sandbox, snapshot, with_memory, err)
               ?: replied(http_reply_json(request->http, 200,
                                          json_pack("{ss so sb}", "id", request->sandbox->id, "snapshot",
                                                    snapshot_public_id(snapshot), "memory", with_memory)));
}

int handle_undo(struct request *request, struct error *err)
{
    int left = sandbox_undo(request->sandbox, err);

    return left < 0 ? left
                    : replied(http_reply_json(
                          request->http, 200,
                          json_pack("{ss si}", "id", request->sandbox->id, "checkpoints_left", left)));
}
