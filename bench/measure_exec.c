/* /bin/true in a sandbox that is already running. */
#include "bench.h"
#include "command.h"
#include "pace.h"
#include "runc.h"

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

static int time_runc(const struct bench *bench, unsigned container, struct samples *samples,
                     struct error *err)
{
    if (settle(EXEC_SETTLE_MS, err) < 0)
        return err->code;

    double start = now_ms();
    if (runc_exec(&bench->scratch, container, "/bin/true", err) < 0)
        return err->code;
    samples_add(samples, now_ms() - start);
    return 0;
}

static int compare(const struct bench *bench, unsigned container, struct report *report, struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);
    _auto_sandbox_ struct sandbox sandbox = {0};
    _auto_samples_ struct samples ours = {0}, theirs = {0}, warm_up = {0};
    size_t rounds = bench_count(bench, 300, 30);

    if (sandbox_create(&client, &sandbox, err) < 0)
        return err->code;
    for (size_t round = 0; round < WARM_UP_ROUNDS + rounds; round++) {
        bool counts = round >= WARM_UP_ROUNDS;

        if (time_hutch(&sandbox, counts ? &ours : &warm_up, err) < 0 ||
            (!bench->alone && time_runc(bench, container, counts ? &theirs : &warm_up, err) < 0))
            return err->code;
    }

    report_comparison(report, &(struct comparison){"`/bin/true` in a live sandbox", &ours, "`runc exec`",
                                                   &theirs, .bar = 0.1});
    report_note(report, "exec: %zu samples of each.", rounds);
    return 0;
}

int measure_exec(const struct bench *bench, struct report *report, struct error *err)
{
    unsigned container = scratch_next_number();
    struct error later;

    if (bench->alone)
        return compare(bench, container, report, err);

    int r = runc_prepare(&bench->scratch, container, (const char *[]){"/bin/sleep", "1800", NULL}, err);
    if (r == 0)
        r = runc_run(&bench->scratch, container, "--detach", err);
    if (r == 0)
        r = compare(bench, container, report, err);

    int deleted = runc_delete(&bench->scratch, container, r < 0 ? &later : err);
    return r < 0 ? r : deleted;
}
