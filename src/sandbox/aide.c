#include "sandbox/aide.h"

#include "base/random.h"
#include "base/text.h"
#include "sandbox/body.h"

#define AIDE_MEMORY (512 * MIB)

static void on_lost(void *aide, const char *why)
{
    ((struct aide *)aide)->is_lost = true;
}

/* The quickest that can read them, since it runs none of a guest's code. */
static int choose_tier(enum isolation of_files, enum isolation *ret, struct error *err)
{
    *ret = isolation_is_machine(of_files)                        ? of_files
           : tier_is_available(this_server, ISOLATION_CONTAINER) ? ISOLATION_CONTAINER
                                                                 : ISOLATION_GVISOR;
    if (!tier_is_available(this_server, *ret))
        return error_set(err, -ENOSYS,
                         "these files can be read only in the %s tier, which this server does not allow",
                         isolation_name(*ret));
    return 0;
}

int aide_start(struct aide *aide, enum isolation of_files, const struct attachment *attachments, size_t count,
               struct error *err)
{
    const struct config *config = &this_server->config;
    _auto_(warden_call_close) struct warden_call call = WARDEN_CALL_NONE;
    enum isolation isolation;

    *aide = (struct aide){0};
    if (choose_tier(of_files, &isolation, err) < 0)
        return err->code;
    random_name(aide->id, sizeof aide->id);

    struct warden_request request = warden_request_for(WARDEN_CREATE, aide->id);
    request.isolation = isolation;
    request.limits = (struct limits){config->defaults.millicpus, MIN_OF(AIDE_MEMORY, config->ceilings.memory),
                                     LEAST_DISK, LEAST_PIDS};
    /* Another size of machine would have to boot. */
    if (isolation_is_machine(isolation))
        request.limits = config->defaults;
    request.attachment_count = (uint32_t)count;
    memcpy(request.attachments, attachments, count * sizeof *attachments);
    text_copy(request.template_id, sizeof request.template_id, BASE_TEMPLATE);
    if (body_await_start(&call, &request, err) < 0 || warden_check_fds(&call, 2, err) < 0) {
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
