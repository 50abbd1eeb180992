#include "egress/egress.h"

#include "base/file.h"
#include "base/text.h"
#include "egress/address_class.h"
#include "egress/asking.h"
#include "egress/courier.h"
#include "egress/report.h"
#include "egress/resolver.h"

#include <sched.h>
#include <sys/resource.h>

static struct egress egress;

static int read_logins(struct error *err)
{
    _auto_close_ int fd = EGRESS_FD_LOGINS;
    _auto_(buffer_wipe) struct buffer lines = {0};
    /* The egress before this one has read it too. */
    int r = lseek(fd, 0, SEEK_SET) < 0 ? -errno : fd_read_all(fd, MIB, &lines);

    if (r < 0)
        return error_system(err, r, "read the logins for the host's mirrors");
    logins_read(buffer_cursor(&lines), &egress.logins);
    return 0;
}

int egress_prepare(const struct egress_handover *handover, struct error *err)
{
    _auto_close_ int host_network = EGRESS_FD_HOST_NETWORK;
    struct rlimit files;

    if (setns(host_network, CLONE_NEWNET) < 0 || getrlimit(RLIMIT_NOFILE, &files) < 0)
        return error_errno(err, "enter the host's network");
    egress.descriptor_limit = files.rlim_cur;
    return read_logins(err) ?: own_addresses_open(err) ?: resolver_open(&handover->config.egress.resolvers, err);
}

static void take_rules(const char *text)
{
    struct error ignored;

    rulebook_free(&egress.bounds.rulebook);
    if (rulebook_read(text, egress.handover->config.egress.presets, &egress.bounds.rulebook, &ignored) < 0)
        rulebook_deny_all(&egress.bounds.rulebook);
}

static void obey(json_t *message, struct capture *capture)
{
    const char *operation = json_string_value(json_object_get(message, "op")) ?: "";
    const char *id = json_string_value(json_object_get(message, "id")) ?: "";
    struct tenant *tenant = tenant_find(&egress, id, text_equal(operation, "policy"));

    if (text_equal(operation, "sync")) {
        if (tenant)
            report_flush(tenant);
        egress_link_send(&egress.link,
                         json_pack("{ss sO?}", "op", "synced", "serial", json_object_get(message, "serial")),
                         NULL);
    } else if (text_equal(operation, "rules")) {
        take_rules(json_get_text(message, "text"));
    } else if (text_equal(operation, "answer")) {
        asking_take_answer(message);
    } else if (tenant && text_equal(operation, "release")) {
        tenant->is_stopped = false;
    } else if (tenant && text_equal(operation, "policy")) {
        tenant_update(tenant, message);
    } else if (tenant && text_equal(operation, "capture")) {
        tenant_capture(tenant, capture);
    } else if (tenant && text_equal(operation, "drop")) {
        tenant_drop(tenant);
    }
}

static void serve(void *argument)
{
    struct error *err = argument;

    egress_link_open(&egress.link, EGRESS_FD_LINK);
    courier_open(&egress, EGRESS_FD_COURIER);
    for (;;) {
        _auto_(capture_close) struct capture capture = CAPTURE_NONE;
        _auto_json_ json_t *message = NULL;

        if (egress_link_receive(&egress.link, &message, &capture, err) < 0)
            return;
        obey(message, &capture);
    }
}

int egress_run(const struct egress_handover *handover, struct cursor pems, struct error *err)
{
    struct cursor authority, roots;
    int r;

    if (!cursor_blob(&pems, &authority) || !cursor_blob(&pems, &roots))
        return error_set(err, -EINVAL, "egress was given no certificates");
    if ((r = bounds_init(&egress.bounds, &handover->config, err)) < 0 ||
        (r = tls_context_for_authority(authority, &egress.authority, err)) < 0 ||
        (r = tls_context_for_roots(roots, "the server's egress.extra_ca", &egress.roots, err)) < 0)
        return r;
    egress.handover = handover;
    egress.bounds.is_own = ip_is_own;
    fiber_run(serve, err);
    return err->code == -EPIPE || err->code == -ECONNRESET ? 0 : err->code;
}
