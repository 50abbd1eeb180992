#include "cluster/gateway.h"

#include "base/memory.h"
#include "base/stop_signal.h"
#include "cluster/drain.h"
#include "cluster/link.h"
#include "cluster/moves.h"
#include "cluster/routes.h"
#include "cluster/status.h"
#include "fleet/credentials.h"
#include "http/server.h"
#include "warden/confine.h"
#include "warden/listener.h"
#include "warden/tls_files.h"

#include <signal.h>
#include <sys/resource.h>

#define GRACE_MS 20000

struct gateway {
    const struct config *config;
    struct http_server server;
    struct kube kube;
    size_t calls;
    struct error *err;
    int result;
};

static void handle(struct http_exchange *http, void *argument)
{
    struct gateway *gateway = argument;

    gateway->calls++;
    gateway_handle(http, (void *)gateway->config);
    gateway->calls--;
}

static void serve(void *argument)
{
    struct gateway *gateway = argument;
    char address[AUTHORITY_SIZE];

    if ((gateway->result = fiber_cancel_at_stop_signal(gateway->err)) < 0)
        return;
    status_open();
    members_watch(&gateway->kube);
    moves_watch(&gateway->kube);
    drains_start(&gateway->kube);
    log_info("listening on %s, for the fleet in the namespace %s",
             address_format(&gateway->config->listen, address), gateway->kube.namespace);
    listener_warn_if_plain(gateway->config);
    http_serve(&gateway->server);
    fiber_clear_cancel();
    for (int64_t until_ms = clock_monotonic_ms() + GRACE_MS;
         gateway->calls > 0 && clock_monotonic_ms() < until_ms;)
        fiber_sleep(50);
}

static int open_credentials(struct gateway *gateway, struct error *err)
{
    const struct config *config = gateway->config;
    _auto_(buffer_wipe) struct buffer credentials = {0}, pem = {0};
    struct tls_context *towards_nodes;

    if (credentials_read(&config->cluster, &credentials, err) < 0 ||
        credentials_open(&config->cluster, buffer_cursor(&credentials), &towards_nodes, &gateway->kube, err) <
            0)
        return err->code;
    links_open(towards_nodes);
    if (*config->tls_certificate)
        return tls_files_load_given(config, &pem, err)
                   ?: tls_context_for_certificate(buffer_cursor(&pem), &gateway->server.tls, err);
    if (config->public_url.tls && !config->allow_plain_http)
        return error_set(
            err, -EINVAL,
            "server.public_url is https, but a gateway has no CA of its own: set tls.certificate and "
            "tls.key, or server.allow_plain_http behind a proxy that ends TLS");
    return 0;
}

int gateway_run(const struct config *config, struct error *err)
{
    /* Static, since connections that are open at the end still point here. */
    static struct gateway gateway;
    struct rlimit files;

    gateway = (struct gateway){
        .config = config,
        .err = err,
        .server = {.max_connections = config->max_connections, .handle = handle, .argument = &gateway}};
    confine_begin("gateway", config->log_level);
    signal(SIGPIPE, SIG_IGN);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (open_credentials(&gateway, err) < 0 ||
        (gateway.server.listen_fd = listener_bind(&config->listen, err)) < 0)
        return err->code;
    if (listen(gateway.server.listen_fd, SOMAXCONN) < 0)
        return error_errno(err, "listen on port %u", config->listen.port);
    if (confine_gateway(err) < 0)
        return err->code;
    fiber_run(serve, &gateway);
    return gateway.result;
}
