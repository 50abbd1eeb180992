#include "api/api.h"

#include "api/console/sessions.h"
#include "api/keys.h"
#include "api/mcp/mcp.h"
#include "api/node/handlers.h"
#include "api/router.h"
#include "audit/export/export.h"
#include "audit/trail.h"
#include "base/stop_signal.h"
#include "fleet/credentials.h"
#include "fleet/leftovers.h"
#include "fleet/records.h"
#include "http/server.h"
#include "sandbox/approvals.h"
#include "sandbox/journal.h"
#include "sandbox/lifecycle.h"
#include "sandbox/network.h"
#include "sandbox/oversight.h"
#include "sandbox/parking.h"
#include "sandbox/pod/pods.h"
#include "sandbox/survey.h"
#include "sandbox/teams.h"
#include "sandbox/tripwires.h"
#include "sandbox/warden_client.h"
#include "sandbox/warm.h"
#include "sandbox/watchdog.h"
#include "template/build.h"
#include "template/cache.h"
#include "template/recipes.h"

#include <malloc.h>

#define DATABASE_PATH "/hutch.db"
#define AUDIT_PATH "/audit.db"
#define AUDIT_RESERVE_PATH "/audit.reserve"
#define WATCHDOG_TICK_MS 1000
#define TRIM_EVERY_MS 60000

struct run {
    struct http_server server;
    struct kube kube; /* of a node */
    struct error *err;
    int result;
};

/* free() gives back only the top of the heap, so one small block there would keep a busy hour's memory. */
static void trim_heap_for_ever(void *unused)
{
    while (fiber_sleep(TRIM_EVERY_MS) == 0)
        malloc_trim(0);
}

static void serve(void *argument)
{
    struct run *run = argument;

    pods_open(run->kube.config ? &run->kube : NULL);
    warden_connect((const int[]){API_FD_FIRST_LANE, API_FD_FIRST_LANE + 1, API_FD_FIRST_LANE + 2});
    if ((run->result = fiber_cancel_at_stop_signal(run->err)) < 0 ||
        (run->result = watchdog_start(WATCHDOG_TICK_MS, warden_end_stuck_sandbox, run->err)) < 0 ||
        (run->result = store_open(DATABASE_PATH, run->err)) < 0 ||
        (run->kube.config && (run->result = fleet_open(&run->kube, API_FD_DIALER, run->err)) < 0) ||
        (run->result = leftovers_report(run->err)) < 0 ||
        (run->result = audit_open(AUDIT_PATH, AUDIT_RESERVE_PATH, &this_server->config.audit, run->err)) <
            0 ||
        (run->result = exports_open(&this_server->config, run->err)) < 0 ||
        (run->result = teams_open(run->err)) < 0 ||
        (run->result = keys_open(this_server->api_key, run->err)) < 0 ||
        (run->result = sessions_open(run->err)) < 0 || (run->result = oversight_open(run->err)) < 0 ||
        (run->result = network_open(run->server.argument, run->err)) < 0 ||
        (run->result = templates_open(run->err)) < 0 || (run->result = sandboxes_recover(run->err)) < 0 ||
        (run->result = catalog_open(run->err)) < 0 || (run->result = builds_open(run->err)) < 0 ||
        (run->result = mcp_open(run->err)) < 0 || (run->result = warden_ask(WARDEN_READY, "", run->err)) < 0)
        return;
    templates_release();
    catalog_apply();
    cache_open();
    recipes_open();
    tripwires_open();
    exports_start();
    node_open();
    pods_start();
    fleet_start();
    fiber_spawn(trim_heap_for_ever, NULL);
    http_serve(&run->server);
    if (stop_signal_value() == API_STOP_AND_PARK)
        sandboxes_park_all();
    exports_close();
    approvals_withdraw(NULL, "the server stopped");
    mcp_close();
    builds_close();
    warm_pools_close();
    pods_close();
    surveys_close();
    catalog_close();
    teams_close();
    journal_flush();
    audit_close();
    store_close();
}

int api_run(const struct api_handover *handover, struct cursor pem, struct error *err)
{
    const struct config *config = &handover->config;
    /* Static, since connections that are open at the end still point here. */
    static struct run run;

    this_server = handover;
    audit_node = *config->cluster.node ? config->cluster.node : NULL;
    run = (struct run){.server = {.listen_fd = API_FD_LISTENER,
                                  .max_connections = config->max_connections,
                                  .handle = router_handle,
                                  .argument = (void *)handover},
                       .err = err};

    int r = *config->cluster.node ? credentials_open(&config->cluster, pem, &run.server.tls, &run.kube, err)
            : handover->pem_is_issuer ? tls_context_for_issuer(pem, config->public_url.host,
                                                               config->domain.host, &run.server.tls, err)
                                      : tls_context_for_certificate(pem, &run.server.tls, err);
    if (r < 0)
        return r;
    fiber_run(serve, &run);
    return run.result;
}
