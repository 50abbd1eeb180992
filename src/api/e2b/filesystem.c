#include "api/e2b/envd.h"
#include "api/e2b/files.h"
#include "api/e2b/handlers.h"
#include "api/e2b/rpc.h"
#include "api/recorder.h"
#include "audit/record.h"

static int reply_entry(struct request *request, enum guest_operation operation, const char *path_field,
                       struct file_request file, struct error *err)
{
    _auto_call_ struct guest_call call = {0};
    struct cursor message;
    int r;

    if ((r = file_call_open_at(request, &call, operation, path_field, file, err)) < 0 ||
        (r = guest_call_expect(&call, DATA_ENTRY, &message, err)) < 0)
        return r;

    json_t *entry = describe_entry(message);
    return entry ? rpc_reply(request, json_pack("{so}", "entry", entry)) : guest_talks_nonsense(err);
}

int handle_stat(struct request *request, struct error *err)
{
    int r = rpc_begin(request, err);

    return r < 0 ? r : reply_entry(request, GUEST_STAT, "path", (struct file_request){0}, err);
}

int handle_make_dir(struct request *request, struct error *err)
{
    int r = rpc_begin(request, err);

    return r < 0 ? r : reply_entry(request, GUEST_MAKE_DIR, "path", (struct file_request){0}, err);
}

int handle_move(struct request *request, struct error *err)
{
    _auto_buffer_ struct buffer destination = {0};

    if (rpc_begin(request, err) < 0 || envd_bytes_field(request->body, "destination", &destination, err) < 0)
        return err->code;
    if (destination.size == 0 || json_string_length(json_object_get(request->body, "source")) == 0)
        return error_set(err, -EINVAL, "source and destination must both be paths");
    audit_set_text(recorder_facts(request), "destination", buffer_cursor(&destination));

    int r = reply_entry(request, GUEST_MOVE, "source",
                        (struct file_request){.name = buffer_text(&destination)}, err);
    buffer_printf(&request->subject, " to %.*s", (int)KIB, buffer_text(&destination));
    return r;
}

int handle_list_dir(struct request *request, struct error *err)
{
    _auto_call_ struct guest_call call = {0};
    int64_t depth = 1;

    if (rpc_begin(request, err) < 0 ||
        json_field_integer(request->body, "depth", 0, UINT32_MAX, &depth, err) < 0 ||
        file_call_open_at(request, &call, GUEST_LIST_DIR, "path",
                          (struct file_request){.depth = (uint32_t)depth}, err) < 0)
        return err->code;
    return rpc_reply_list(request, "entries", &call, DATA_ENTRY, describe_entry, err);
}

int handle_remove(struct request *request, struct error *err)
{
    _auto_call_ struct guest_call call = {0};

    if (rpc_begin(request, err) < 0 ||
        file_call_open_at(request, &call, GUEST_REMOVE, "path", (struct file_request){0}, err) < 0 ||
        guest_call_await_end(&call, err) < 0)
        return err->code;
    return rpc_reply(request, json_object());
}
