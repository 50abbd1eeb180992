#include "api/access.h"
#include "api/e2b/files.h"
#include "api/e2b/handlers.h"
#include "api/e2b/rpc.h"
#include "base/random.h"

#define WATCHER_ID_SIZE 17

static json_t *describe_event(struct cursor message)
{
    static const char *const types[] = {
        [FILE_CREATED] = "EVENT_TYPE_CREATE", [FILE_WRITTEN] = "EVENT_TYPE_WRITE",
        [FILE_REMOVED] = "EVENT_TYPE_REMOVE", [FILE_RENAMED] = "EVENT_TYPE_RENAME",
        [FILE_CHMODDED] = "EVENT_TYPE_CHMOD",
    };
    struct file_event event;

    if (!file_event_decode(message, &event))
        return NULL;
    return json_pack("{so ss so*}", "name", json_text(event.name), "type", types[event.change], "entry",
                     describe_entry(event.entry));
}

/* A sandbox has no network mounts, so allowNetworkMounts makes no difference. */
static int open_watch(struct request *request, struct guest_call *call, enum guest_operation operation,
                      const char *name, struct error *err)
{
    struct file_request file = {.name = name};

    if (json_field_bool(request->body, "recursive", &file.recursive, err) < 0 ||
        json_field_bool(request->body, "includeEntry", &file.with_entries, err) < 0)
        return err->code;
    return file_call_open_at(request, call, operation, "path", file, err);
}

int handle_watch_dir(struct request *request, struct error *err)
{
    _auto_call_ struct guest_call call = {0};
    struct guest_message message;
    int r;

    if (rpc_stream_begin(request, err) < 0 || open_watch(request, &call, GUEST_WATCH, NULL, err) < 0)
        return err->code;
    http_cancel_on_hangup(request->http);
    if ((r = guest_call_expect(&call, DATA_STARTED, &message.payload, err)) < 0)
        return r;
    access_record(request, NULL);
    rpc_stream_add(request, json_pack("{s{}}", "start"));

    while ((r = rpc_stream_receive(request, &call, "{\"keepalive\":{}}", &message, err)) > 0) {
        json_t *event = message.kind == DATA_EVENT ? describe_event(message.payload) : NULL;

        if (!event)
            return guest_talks_nonsense(err);
        rpc_stream_add(request, json_pack("{so}", "filesystem", event));
    }
    return r < 0 ? r : rpc_stream_end(request, NULL);
}

int handle_create_watcher(struct request *request, struct error *err)
{
    _auto_call_ struct guest_call call = {0};
    char id[WATCHER_ID_SIZE];

    random_name(id, sizeof id);
    if (rpc_begin(request, err) < 0 || open_watch(request, &call, GUEST_WATCHER_ADD, id, err) < 0 ||
        guest_call_await_end(&call, err) < 0)
        return err->code;
    return rpc_reply(request, json_pack("{ss}", "watcherId", id));
}

static int open_for_watcher(struct request *request, struct guest_call *call, enum guest_operation operation,
                            struct error *err)
{
    struct file_request file = {0};

    if (rpc_begin(request, err) < 0 || json_field_string(request->body, "watcherId", &file.name, err) < 0)
        return err->code;
    return file_call_open(request, call, operation, file, err);
}

int handle_watcher_events(struct request *request, struct error *err)
{
    _auto_call_ struct guest_call call = {0};
    int r = open_for_watcher(request, &call, GUEST_WATCHER_POLL, err);

    return r < 0 ? r : rpc_reply_list(request, "events", &call, DATA_EVENT, describe_event, err);
}

int handle_remove_watcher(struct request *request, struct error *err)
{
    _auto_call_ struct guest_call call = {0};

    if (open_for_watcher(request, &call, GUEST_WATCHER_REMOVE, err) < 0 ||
        guest_call_await_end(&call, err) < 0)
        return err->code;
    return rpc_reply(request, json_object());
}
