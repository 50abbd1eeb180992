#include "sandbox/aide.h"

#include "base/random.h"
#include "base/text.h"
#include "sandbox/body.h"

#define AIDE_MEMORY (512 * MIB)

static void on_lost(void *aide, const char *why)
{
    ((struct aide *)aide)->is_lost = true;
}

int aide_start(struct aide *aide, const struct attachment *attachments, size_t count, struct error *err)
{
    const struct config *config = &this_server->config;
    _auto_(warden_call_close) struct warden_call call;

    *aide = (struct aide){0};
    random_name(aide->id, sizeof aide->id);

    struct warden_request request = warden_request_for(WARDEN_CREATE, aide->id);
    request.isolation = config->default_isolation;
    request.limits = (struct limits){config->defaults.millicpus, MIN_OF(AIDE_MEMORY, config->ceilings.memory),
                                     LEAST_DISK, LEAST_PIDS};
    request.attachment_count = (uint32_t)count;
    memcpy(request.attachments, attachments, count * sizeof *attachments);
    text_copy(request.template_id, sizeof request.template_id, BASE_TEMPLATE);
    warden_send(&call, request);
    if (warden_wait(&call, err) < 0 || warden_check_fds(&call, 2, err) < 0) {
        error_prepend(err, "cannot start a helper sandbox");
        return warden_failed(err);
    }
    aide->channel = channel_new(aide->id, call.fds[0], call.fds[1], CHANNEL_NEW, on_lost, aide);
    call.fds[0] = call.fds[1] = -1;
    return 0;
}

void aide_stop(struct aide *aide)
{
    channel_free(&aide->channel);
    if (*aide->id)
        body_destroy(aide->id);
    *aide = (struct aide){0};
}

int aide_failed(struct error *err)
{
    return err->code == -ESANDBOXGONE ? error_set(err, -EIO, "the helper sandbox ended meanwhile: try again")
                                      : err->code;
}
