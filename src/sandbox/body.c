#include "sandbox/body.h"

#include "base/text.h"
#include "sandbox/execs.h"
#include "sandbox/furnish.h"
#include "sandbox/metrics.h"
#include "sandbox/network.h"
#include "sandbox/shares.h"
#include "store/store.h"

int sandbox_not_found(const struct sandbox *sandbox, struct error *err)
{
    return error_set(err, -ENOENT, "sandbox \"%s\" was not found", sandbox->id);
}

int warden_failed(struct error *err)
{
    if (err->code != -ENOSPC && err->code != -EUSERS && err->code != -ERANGE &&
        err->code != -ENOTRECOVERABLE && err->code != -ENOSYS && err->code != -ESTALE)
        err->code = -EIO;
    return err->code;
}

struct warden_request body_request(const struct sandbox *sandbox, const char *body,
                                   enum warden_operation operation)
{
    struct warden_request request = warden_request_for(operation, body);

    request.isolation = sandbox->isolation;
    request.limits = sandbox->options.limits;
    text_copy(request.template_id, sizeof request.template_id, template_tree(sandbox->from)->id);
    request.flags = sandbox_is_hidden(sandbox) ? WARDEN_UNRESERVED : 0;
    request.attachment_count =
        (uint32_t)MIN_OF(json_array_size(sandbox->options.volumes), (size_t)ATTACHMENTS_MAX);
    for (size_t i = 0; i < request.attachment_count; i++) {
        const json_t *mount = json_array_get(sandbox->options.volumes, i);
        struct attachment *attachment = &request.attachments[i];

        attachment->kind = ATTACH_VOLUME;
        text_copy(attachment->id, sizeof attachment->id, json_string_value(json_object_get(mount, "id")));
        text_copy(attachment->path, sizeof attachment->path,
                  json_string_value(json_object_get(mount, "path")));
    }
    for (size_t i = 0;
         i < json_array_size(sandbox->options.shares) && request.attachment_count < ATTACHMENTS_MAX; i++)
        request.attachments[request.attachment_count++] =
            share_attachment(json_array_get(sandbox->options.shares, i));
    return request;
}

int body_copy(const char *body, const char *snapshot_id, struct error *err)
{
    struct warden_request request = warden_request_for(WARDEN_COPY, body);
    _auto_(warden_call_close) struct warden_call call;

    text_copy(request.snapshot_id, sizeof request.snapshot_id, snapshot_id);
    warden_send(&call, request);
    return warden_wait(&call, err) < 0 ? warden_failed(err) : 0;
}

/* Fewer than the warden keeps. */
static struct booted {
    struct limits limits;
    char tree[SANDBOX_ID_SIZE];
} booted[8];

static bool may_have_to_boot(const struct warden_request *request)
{
    for (const struct booted *one = booted; one < booted + ARRAY_SIZE(booted); one++)
        if (one->limits.millicpus == request->limits.millicpus &&
            one->limits.memory == request->limits.memory && one->limits.disk == request->limits.disk &&
            text_equal(one->tree, request->template_id))
            return false;
    return isolation_is_machine(request->isolation) && request->operation != WARDEN_RESTORE;
}

/* Those that may need a boot wait here, and not in the warden, where each would hold up a worker. */
int body_await_start(struct warden_call *call, const struct warden_request *request, struct error *err)
{
    static struct lock booting = LOCK_INIT(booting);
    static size_t boots;

    if (may_have_to_boot(request))
        lock_await_free(&booting);

    _auto_lock_ struct lock *turn = may_have_to_boot(request) ? lock_take(&booting) : NULL;
    warden_send(call, *request);

    int r = warden_wait(call, err);
    if (r == 0 && turn) {
        struct booted *one = &booted[boots++ % ARRAY_SIZE(booted)];

        one->limits = request->limits;
        text_copy(one->tree, sizeof one->tree, request->template_id);
    }
    return r;
}

int body_start(const struct sandbox *sandbox, const char *body, const char *memory_id,
               struct warden_call *call, struct error *err)
{
    struct warden_request request = body_request(sandbox, body, memory_id ? WARDEN_RESTORE : WARDEN_BOOT);

    if ((memory_id && check_memory_can_be_saved(sandbox->isolation, err) < 0) ||
        template_furnish(sandbox->from, sandbox->isolation, err) < 0)
        return err->code;
    text_copy(request.snapshot_id, sizeof request.snapshot_id, memory_id ?: "");
    if (body_await_start(call, &request, err) == 0)
        return 0;
    if (memory_id)
        error_prepend(err, "its memory cannot be brought back");
    return warden_failed(err);
}

int body_connect(struct sandbox *sandbox, struct warden_call *call, enum channel_past past, struct error *err)
{
    if (warden_check_fds(call, 2, err) < 0)
        return err->code;
    if (past != CHANNEL_OF_PREDECESSOR)
        metrics_forget(sandbox);
    sandbox->lost_because = NULL;
    sandbox->channel =
        channel_new(sandbox->body, call->fds[0], call->fds[1], past, sandbox_on_channel_lost, sandbox);
    call->fds[0] = call->fds[1] = -1;

    struct capture made;
    for (int i = 0; i < CAPTURE_FD_COUNT; i++)
        made.fds[i] = take_fd(&call->fds[2 + i]);
    return network_attach(sandbox, made, err) < 0 || execs_watch(sandbox, past, err) < 0 ? warden_failed(err)
                                                                                         : 0;
}

void body_flush(const struct sandbox *sandbox)
{
    struct error err;

    if (isolation_is_machine(sandbox->isolation) && warden_ask(WARDEN_FLUSH, sandbox->body, &err) < 0)
        log_warn("sandbox %s may lose its last writes: %s", sandbox->id, err.message);
}

void body_disconnect(struct sandbox *sandbox)
{
    channel_free(&sandbox->channel);
    network_detach(sandbox);
}

void body_destroy(const char *body)
{
    struct error err;

    if (warden_ask(WARDEN_DESTROY, body, &err) < 0)
        log_error("%s", err.message);
}

int sandbox_store(const struct sandbox *sandbox, enum sandbox_state state, int64_t end_at_ms,
                  struct error *err)
{
    bool has_hibernation = state == SANDBOX_HIBERNATED || state == SANDBOX_WAKING;
    bool outlives_power_loss = has_hibernation || state == SANDBOX_STOPPED;

    return store_update_sandbox(
        &(struct sandbox_row){.id = sandbox->id,
                              .state = sandbox_state_name(state),
                              .end_at_ms = end_at_ms,
                              .body = sandbox->body,
                              .hibernation = has_hibernation ? sandbox->hibernation : ""},
        outlives_power_loss, err);
}

int sandbox_run_for(struct sandbox *sandbox, int64_t timeout_ms, struct error *err)
{
    int64_t end_at_ms = clock_unix_ms() + timeout_ms;
    int r = sandbox_store(sandbox, SANDBOX_RUNNING, end_at_ms, err);

    if (r < 0)
        return r;
    sandbox->state = SANDBOX_RUNNING;
    sandbox->end_at_ms = end_at_ms;
    sandbox_drop_hibernation(sandbox);
    sandbox_plan(sandbox);
    return 0;
}

void sandbox_drop_hibernation(struct sandbox *sandbox)
{
    if (*sandbox->hibernation)
        snapshot_discard_files(sandbox->hibernation);
    *sandbox->hibernation = '\0';
}
