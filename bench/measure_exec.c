/* /bin/true in a sandbox that is already running. */
#include "measure_exec.h"

#include "command.h"
#include "pace.h"

#define WARM_UP_ROUNDS 3
#define EXEC_SETTLE_MS 10

static int time_hutch(const struct sandbox *sandbox, struct samples *samples, struct error *err)
{
    struct command_result result;

    if (settle(EXEC_SETTLE_MS, err) < 0)
        return err->code;

    double start = now_ms();
    if (command_run_true(sandbox, &result, err) < 0)
        return err->code;
    samples_add(samples, result.ended_at - start);
    return 0;
}

static int time_runtime(const struct runtime *runtime, const struct bench *bench, unsigned container,
                        struct samples *samples, struct error *err)
{
    if (settle(EXEC_SETTLE_MS, err) < 0)
        return err->code;

    double start = now_ms();
    if (runc_exec(runtime, &bench->scratch, container, "/bin/true", err) < 0)
        return err->code;
    samples_add(samples, now_ms() - start);
    return 0;
}

static int compare(const struct exec_match *match, const struct bench *bench, unsigned container,
                   struct report *report, struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);
    _auto_sandbox_ struct sandbox sandbox = {0};
    _auto_samples_ struct samples ours = {0}, theirs = {0}, warm_up = {0};
    struct comparison row = match->row;

    if (tier_create(match->tier, &client, &sandbox, err) < 0 || pools_await_full(bench, err) < 0)
        return err->code;
    for (size_t round = 0; round < WARM_UP_ROUNDS + match->rounds; round++) {
        bool counts = round >= WARM_UP_ROUNDS;

        if (time_hutch(&sandbox, counts ? &ours : &warm_up, err) < 0 ||
            (!bench->alone &&
             time_runtime(match->runtime, bench, container, counts ? &theirs : &warm_up, err) < 0))
            return err->code;
    }

    row.ours = &ours;
    row.theirs = &theirs;
    report_comparison(report, &row);
    return 0;
}

int exec_compare(const struct exec_match *match, const struct bench *bench, struct report *report,
                 struct error *err)
{
    unsigned container = scratch_next_number();
    struct error later;

    if (bench->alone)
        return compare(match, bench, container, report, err);

    int r = runc_prepare(&bench->scratch, container, (const char *[]){"/bin/sleep", "1800", NULL}, err);
    if (r == 0)
        r = runc_run(match->runtime, &bench->scratch, container, "--detach", err);
    if (r == 0)
        r = compare(match, bench, container, report, err);

    int deleted = runc_delete(match->runtime, &bench->scratch, container, r < 0 ? &later : err);
    return r < 0 ? r : deleted;
}

int measure_exec(const struct bench *bench, struct report *report, struct error *err)
{
    const struct exec_match match = {&tier_default,
                                     &runtime_runc,
                                     bench_count(bench, 300, 30),
                                     {"`/bin/true` in a live sandbox", .against = "`runc exec`", .bar = 0.1}};

    if (exec_compare(&match, bench, report, err) < 0)
        return err->code;
    report_note(report, "exec: %zu samples of each.", match.rounds);
    return 0;
}
