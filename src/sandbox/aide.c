#include "sandbox/aide.h"

#include "base/random.h"
#include "base/text.h"
#include "sandbox/body.h"
#include "sandbox/furnish.h"
#include "sandbox/network.h"

#define AIDE_MEMORY (512 * MIB)
#define WORKSHOP_PIDS 128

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

int aide_start(struct aide *aide, enum isolation of_files, struct sandbox_template *from,
               const struct attachment *attachments, size_t count, struct error *err)
{
    enum isolation isolation;

    if (choose_tier(of_files, &isolation, err) < 0 || (from && template_furnish(from, isolation, err) < 0))
        return err->code;
    if (isolation_is_machine(isolation) && from)
        return aide_start_on(aide, isolation, template_tree(from)->id, attachments, count, err);
    if (this_server->base_is_empty)
        return aide_start_on(aide, ISOLATION_CONTAINER, WORKSHOP_TEMPLATE, attachments, count, err);
    return aide_start_on(aide, isolation, BASE_TEMPLATE, attachments, count, err);
}

int aide_start_on(struct aide *aide, enum isolation isolation, const char *tree,
                  const struct attachment *attachments, size_t count, struct error *err)
{
    const struct config *config = &this_server->config;
    _auto_(warden_call_close) struct warden_call call = WARDEN_CALL_NONE;

    *aide = (struct aide){0};
    random_name(aide->id, sizeof aide->id);

    struct warden_request request = warden_request_for(WARDEN_CREATE, aide->id);
    request.isolation = isolation;
    request.limits = (struct limits){config->defaults.millicpus, MIN_OF(AIDE_MEMORY, config->ceilings.memory),
                                     LEAST_DISK, LEAST_PIDS};
    /* Another size of machine would have to boot. */
    if (isolation_is_machine(isolation))
        request.limits = config->defaults;
    text_copy(request.template_id, sizeof request.template_id, tree);
    while (request.attachment_count < count)
        request.attachments[request.attachment_count++] = *attachments++;
    if (text_equal(tree, WORKSHOP_TEMPLATE)) {
        request.attachments[request.attachment_count++] =
            (struct attachment){.kind = ATTACH_HOST_PROGRAMS, .path = "/usr"};
        request.limits.disk = MIN_OF(config->builds.disk, config->ceilings.disk);
        request.limits.pids = MIN_OF(WORKSHOP_PIDS, config->ceilings.pids);
        request.flags = WARDEN_UNRESERVED;
    }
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
    if (aide->has_network)
        network_detach_puller(aide->id);
    if (*aide->id)
        body_destroy(aide->id);
    *aide = (struct aide){0};
}

int aide_failed(struct error *err)
{
    return err->code == -ESANDBOXGONE ? error_set(err, -EIO, "the helper sandbox ended meanwhile: try again")
                                      : err->code;
}

static bool leads_to_one_of(const json_t *mounts, const char *path)
{
    for (size_t i = 0; i < json_array_size(mounts); i++)
        if (path_is_within(json_get_text(json_array_get(mounts, i), "path"), path))
            return true;
    return false;
}

bool leads_to_mount(const struct sandbox_options *options, const char *path)
{
    return leads_to_one_of(options->volumes, path) || leads_to_one_of(options->shares, path);
}
