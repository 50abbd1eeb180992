#include "duel.h"

#include "command.h"
#include "contenders.h"
#include "pace.h"

#define WARM_UP_ROUNDS 3

static int time_hutch(const struct duel *duel, const struct sandbox *sandbox, const void *argument,
                      struct samples *samples, struct error *err)
{
    struct command_result result;

    if ((duel->prepare && duel->prepare(sandbox, argument, err) < 0) || settle(SETTLE_MS, err) < 0)
        return err->code;

    double start = now_ms();
    if (duel->run(sandbox, argument, err) < 0 || command_run_true(sandbox, &result, err) < 0)
        return err->code;
    samples_add(samples, result.ended_at - start);
    return duel->check ? duel->check(sandbox, argument, err) : 0;
}

int duel_run(const struct duel *duel, const struct bench *bench, const struct sandbox *sandbox,
             const void *argument, struct report *report, struct error *err)
{
    _auto_samples_ struct samples ours = {0}, theirs = {0}, warm_up = {0};
    size_t rounds = bench_count(bench, 100, 12);

    for (size_t round = 0; round < WARM_UP_ROUNDS + rounds; round++) {
        bool counts = round >= WARM_UP_ROUNDS;

        if (time_hutch(duel, sandbox, argument, counts ? &ours : &warm_up, err) < 0 ||
            (!bench->alone &&
             contender_sample(&contender_runc, bench, NULL, counts ? &theirs : NULL, err) < 0))
            return err->code;
    }

    report_comparison(report,
                      &(struct comparison){duel->what, &ours, "`runc run`", &theirs, .bar = duel->bar});
    report_note(report, "%s: %zu samples of each.", duel->name, rounds);
    return 0;
}
