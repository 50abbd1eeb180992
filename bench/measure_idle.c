/* What sandboxes cost the whole machine while they do nothing. */
#include "bench.h"
#include "command.h"
#include "host.h"
#include "pace.h"
#include "processes.h"

#define IDLE_SETTLE_MS 6000 /* past the one sample of metrics that follows a command */
/* "No CPU", for the server and all its sandboxes together. */
#define CPU_PERCENT_MAX 0.1

static int add_used_sandboxes(struct fleet *fleet, struct client *client, size_t count, struct error *err)
{
    if (fleet_grow(fleet, client, count, err) < 0)
        return err->code;
    for (size_t i = fleet->count - count; i < fleet->count; i++)
        if (command_run_true(&fleet->sandboxes[i], NULL, err) < 0)
            return err->code;
    return settle(IDLE_SETTLE_MS, err);
}

static int report_memory(struct fleet *fleet, struct client *client, size_t count, struct report *report,
                         struct error *err)
{
    struct host_memory before, after;
    double each_mb = 1 / (1e6 * (double)count);

    /* The first one loads what all of them share. */
    if (add_used_sandboxes(fleet, client, 1, err) < 0 || host_memory_read(&before, err) < 0 ||
        add_used_sandboxes(fleet, client, count, err) < 0 || host_memory_read(&after, err) < 0)
        return err->code;
    if (after.used <= before.used)
        return error_set(
            err, -EAGAIN,
            "something else freed more memory than the sandboxes took: run this on a quiet machine");

    report_amount(report, "Memory of an idle sandbox, host-wide", (after.used - before.used) * each_mb, "MB",
                  1.5);
    report_note(report,
                "idle: over %zu sandboxes. Of each one's memory, %.3f MB is process memory and %.3f MB slab; "
                "the file cache, which is left out, changed by %.3f MB.",
                count, (after.anonymous - before.anonymous) * each_mb, (after.slab - before.slab) * each_mb,
                (after.file_cache - before.file_cache) * each_mb);
    return 0;
}

static int report_cpu(const struct bench *bench, size_t live, struct report *report, struct error *err)
{
    double interval_ms = bench->quick ? 3000 : 20000;
    struct cpu_use before, after;

    if (cpu_use_read(bench->supervisor, &before, err) < 0 || pause_for(interval_ms, err) < 0 ||
        cpu_use_read(bench->supervisor, &after, err) < 0)
        return err->code;
    if (before.sandbox_processes < live || after.sandbox_processes != before.sandbox_processes)
        return error_set(
            err, -ESRCH,
            "%zu sandboxes should be idle, but the server had %zu of their processes and then %zu", live,
            before.sandbox_processes, after.sandbox_processes);

    double server_ms = after.server_ms - before.server_ms,
           sandboxes_ms = after.sandboxes_ms - before.sandboxes_ms;
    report_amount(report, "CPU of the server and all idle sandboxes",
                  100 * (server_ms + sandboxes_ms) / interval_ms, "% of a core", CPU_PERCENT_MAX);
    report_note(report, "idle: in %.0f s the server ran for %.3f ms and the sandboxes for %.3f ms.",
                interval_ms / 1e3, server_ms, sandboxes_ms);
    return 0;
}

int measure_idle(const struct bench *bench, struct report *report, struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);
    _auto_fleet_ struct fleet fleet = {0};
    int r = report_memory(&fleet, &client, bench_count(bench, 500, 100), report, err);

    return r < 0 ? r : report_cpu(bench, fleet.count, report, err);
}
