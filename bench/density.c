#include "density.h"

#include "command.h"
#include "host.h"
#include "pace.h"
#include "processes.h"

/* Long enough for a guest to report the pages that it has freed. */
#define REST_MS 3000

static int read_pss(const struct bench *bench, uint64_t since, size_t count, double *ret, struct error *err)
{
    struct memory_use use;

    if (pause_for(REST_MS, err) < 0 || memory_use_read(bench->supervisor, since, &use, err) < 0)
        return err->code;
    if (use.processes < count)
        return error_set(err, -ESRCH, "%zu sandboxes should be idle, but the server has %zu new processes",
                         count, use.processes);
    *ret = use.pss / (double)count;
    return 0;
}

int density_read(const struct tier *tier, const struct bench *bench, struct density *ret, struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);
    _auto_fleet_ struct fleet fleet = {0};
    struct density density = {.count = bench->quick ? 10 : 50};
    struct host_memory before, after;

    if (pools_await_full(bench, err) < 0 || host_memory_read(&before, err) < 0)
        return err->code;

    uint64_t since = process_clock_now();
    if (fleet_grow_with(&fleet, &client, tier->options, density.count, err) < 0 ||
        read_pss(bench, since, fleet.count, &density.unused_pss, err) < 0)
        return err->code;
    for (size_t i = 0; i < fleet.count; i++)
        if (tier_check(tier, &fleet.sandboxes[i], err) < 0 ||
            command_run_true(&fleet.sandboxes[i], NULL, err) < 0)
            return err->code;
    if (read_pss(bench, since, fleet.count, &density.pss, err) < 0 || host_memory_read(&after, err) < 0)
        return err->code;
    density.host_wide = (after.used - before.used) / (double)fleet.count;
    *ret = density;
    return 0;
}
