#include "gateway_costs.h"

#include "base/memory.h"
#include "command.h"
#include "control.h"
#include "pace.h"
#include "processes.h"

/* The commands that a sandbox may run at once are limited. */
#define STREAMS_PER_SANDBOX 50

struct meter {
    pid_t gateway;
    double spent_ms;
};

/* The gateway's CPU time since the last reading. */
static int meter_read(struct meter *meter, double *ret_ms, struct error *err)
{
    struct cpu_use use;

    if (cpu_use_read(meter->gateway, &use, err) < 0)
        return err->code;
    *ret_ms = use.server_ms - meter->spent_ms;
    meter->spent_ms = use.server_ms;
    return 0;
}

static int report_each(struct meter *meter, const char *what, size_t count, struct report *report,
                       struct error *err)
{
    double ms = 0;

    if (meter_read(meter, &ms, err) < 0)
        return err->code;
    report_figure(report, what, "%.0f µs", ms * 1e3 / (double)count);
    return 0;
}

static int report_cpu(const struct bench *bench, struct client *client, struct report *report,
                      struct error *err)
{
    const size_t creates = bench_count(bench, 200, 10), calls = 10 * creates, seconds = bench->quick ? 2 : 20;
    _auto_fleet_ struct fleet made = {0};
    struct meter meter = {.gateway = bench->gateway_pid};
    double before_ms;

    if (meter_read(&meter, &before_ms, err) < 0 || pause_for(1e3 * (double)seconds, err) < 0 ||
        report_each(&meter, "Gateway CPU a second, idle with one node", seconds, report, err) < 0 ||
        fleet_grow(&made, client, creates, err) < 0 ||
        report_each(&meter, "Gateway CPU a create", creates, report, err) < 0)
        return err->code;
    for (size_t i = 0; i < calls; i++)
        if (control_call(client, &(struct call){"GET", made.sandboxes[i % creates].path, NULL, 200}, NULL,
                         err) < 0)
            return err->code;
    if (report_each(&meter, "Gateway CPU a call", calls, report, err) < 0)
        return err->code;
    for (size_t i = 0; i < creates; i++)
        if (command_run_true(&made.sandboxes[i], NULL, err) < 0)
            return err->code;
    return report_each(&meter, "Gateway CPU a command", creates, report, err);
}

static int open_streams(const struct fleet *made, struct client *clients, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (command_start(&clients[i], &made->sandboxes[i / STREAMS_PER_SANDBOX],
                          (const char *[]){"/bin/sleep", "600", NULL}, err) < 0)
            return err->code;
    return 0;
}

static int report_memory(const struct bench *bench, struct client *client, struct report *report,
                         struct error *err)
{
    const size_t sandboxes = bench->quick ? 2 : 16, count = sandboxes * STREAMS_PER_SANDBOX;
    _auto_free_ struct client *clients = xcalloc(count, sizeof *clients);
    _auto_fleet_ struct fleet made = {0};
    struct memory_use before = {0}, after = {0};

    for (size_t i = 0; i < count; i++)
        clients[i] = client_for(&bench->gateway, bench->api_key);

    bool failed = fleet_grow(&made, client, sandboxes, err) < 0 ||
                  memory_use_read(bench->gateway_pid, 0, &before, err) < 0 ||
                  open_streams(&made, clients, count, err) < 0 ||
                  memory_use_read(bench->gateway_pid, 0, &after, err) < 0;
    for (size_t i = 0; i < count; i++)
        client_close(&clients[i]);
    if (failed)
        return err->code;
    report_figure(report, "Gateway memory, at rest", "%.1f MB", before.pss / 1e6);
    report_figure(report, "Gateway memory an open stream", "%.0f kB, of %zu",
                  (after.pss - before.pss) / 1e3 / (double)count, count);
    return 0;
}

/* A node leaves out its templates and newcomers unless they have changed. */
static int report_status(const struct bench *bench, struct report *report, struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);
    _auto_json_ json_t *status = NULL;

    if (control_call(&client, &(struct call){"POST", "/hutch/v1/node/status", "{}", 200}, &status, err) < 0)
        return err->code;

    size_t whole = json_dumpb(status, NULL, 0, JSON_COMPACT);
    json_object_del(status, "holdings");
    report_figure(report, "A node's status", "%zu bytes; after a change, %zu",
                  json_dumpb(status, NULL, 0, JSON_COMPACT), whole);
    return 0;
}

int report_gateway_costs(const struct bench *bench, struct report *report, struct error *err)
{
    _auto_client_ struct client client = client_for(&bench->gateway, bench->api_key);
    _auto_sandbox_ struct sandbox one = {0}; /* so that the status has a team in it */

    if (sandbox_create(&client, &one, err) < 0 || report_status(bench, report, err) < 0 ||
        report_memory(bench, &client, report, err) < 0)
        return err->code;
    return report_cpu(bench, &client, report, err);
}
