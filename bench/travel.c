#include "travel.h"

#include "base/memory.h"
#include "base/text.h"
#include "control.h"
#include "http/url.h"

#include <stdio.h>

/* The target is `prefix`, the sandbox's path, and then the call's own. */
static int call_on(const struct sandbox *sandbox, const char *prefix, struct call call, json_t **ret,
                   struct error *err)
{
    _auto_free_ char *target = xasprintf("%s%s%s", prefix, sandbox->path, call.target);

    call.target = target;
    if (control_call(sandbox->client, &call, ret, err) == 0)
        return 0;
    error_prepend(err, "%s %s", call.method, target);
    return err->code;
}

int sandbox_pause(const struct sandbox *sandbox, struct error *err)
{
    return call_on(sandbox, "", (struct call){"POST", "/pause", "{}", 204}, NULL, err);
}

int sandbox_resume(const struct sandbox *sandbox, struct error *err)
{
    return call_on(sandbox, "/v2", (struct call){"POST", "/connect", "{" SANDBOX_TIMEOUT "}", 201}, NULL,
                   err);
}

int snapshot_take(const struct sandbox *sandbox, bool with_memory, struct snapshot *ret, struct error *err)
{
    const char *body = with_memory ? "{\"memory\":true}" : "{\"memory\":false}";
    _auto_json_ json_t *reply = NULL;
    const char *id;

    if (call_on(sandbox, "", (struct call){"POST", "/snapshots", body, 201}, &reply, err) < 0)
        return err->code;
    if (json_unpack(reply, "{ss}", "snapshotID", &id) < 0 || !text_copy(ret->id, sizeof ret->id, id))
        return error_set(err, -EPROTO, "a new snapshot came without its id");
    ret->client = sandbox->client;
    return 0;
}

void snapshot_discard(struct snapshot *snapshot)
{
    struct client *client = take_pointer(&snapshot->client);
    _auto_buffer_ struct buffer target = {0};
    struct error err;

    if (!client)
        return;
    buffer_add_text(&target, "/templates/");
    url_encode(&target, snapshot->id);
    if (control_call(client, &(struct call){"DELETE", buffer_text(&target), NULL, 204}, NULL, &err) < 0)
        fprintf(stderr, "hutch-bench: cannot delete the snapshot %s: %s\n", snapshot->id, err.message);
}

int sandbox_roll_back(const struct sandbox *sandbox, const struct snapshot *snapshot, struct error *err)
{
    _auto_free_ char *body = xasprintf("{\"snapshot\":\"%s\"}", snapshot->id);

    return call_on(sandbox, "/hutch/v1", (struct call){"POST", "/rollback", body, 200}, NULL, err);
}

int sandbox_fork(const struct sandbox *sandbox, size_t count, bool with_memory, struct fleet *copies,
                 struct error *err)
{
    _auto_free_ char *body =
        xasprintf("{\"count\":%zu,\"memory\":%s," SANDBOX_TIMEOUT "}", count, with_memory ? "true" : "false");
    _auto_json_ json_t *results = NULL;
    const char *reason = "no reason was given";
    json_t *result;
    size_t i;

    if (call_on(sandbox, "", (struct call){"POST", "/fork", body, 201}, &results, err) < 0)
        return err->code;

    json_array_foreach (results, i, result) {
        struct sandbox copy;

        if (json_unpack(result, "{s{ss}}", "error", "message", &reason) == 0 ||
            sandbox_adopt(sandbox->client, json_object_get(result, "sandbox"), &copy, err) < 0)
            continue;
        copies->sandboxes = xrealloc(copies->sandboxes, (copies->count + 1) * sizeof copy);
        copies->sandboxes[copies->count++] = copy;
    }
    if (copies->count == count)
        return 0;
    return error_set(err, -EPROTO, "a fork made %zu copies, not %zu: %s", copies->count, count, reason);
}

int sandbox_count_dumps(const struct sandbox *sandbox, size_t *ret, struct error *err)
{
    _auto_json_ json_t *reply = NULL;
    const char *action;
    json_t *entry;
    size_t i;

    if (call_on(sandbox, "/v2", (struct call){"GET", "/logs", NULL, 200}, &reply, err) < 0)
        return err->code;

    *ret = 0;
    json_array_foreach (json_object_get(reply, "logs"), i, entry)
        *ret += json_unpack(entry, "{s{ss}}", "fields", "action", &action) == 0 &&
                text_equal(action, "sandbox.save");
    return 0;
}
