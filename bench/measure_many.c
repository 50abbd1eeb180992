/* Thousands of live sandboxes: whether each answers, and what they do to a create. */
#include "command.h"
#include "contenders.h"
#include "pace.h"

#include <stdio.h>

#define MANY_SETTLE_MS 3000
#define WARM_UP_SAMPLES 3

static int time_creates(const struct bench *bench, struct client *client, struct samples *samples,
                        struct error *err)
{
    size_t count = bench->quick ? 20 : 200;

    if (settle(MANY_SETTLE_MS, err) < 0)
        return err->code;
    for (size_t i = 0; i < WARM_UP_SAMPLES + count; i++)
        if (contender_sample(&contender_hutch, bench, client, i < WARM_UP_SAMPLES ? NULL : samples, err) < 0)
            return err->code;
    return 0;
}

static int call_roll(const struct fleet *fleet, struct report *report, struct error *err)
{
    size_t answered = 0;
    char value[64];

    for (size_t i = 0; i < fleet->count; i++) {
        if (check_interrupt(err) < 0)
            return err->code;
        if (command_run_true(&fleet->sandboxes[i], NULL, err) == 0)
            answered++;
        else if (err->code != -EPROTO)
            return err->code;
        else if (answered == i)
            report_note(report, "many: the first that did not answer: %s", err->message);
    }
    snprintf(value, sizeof value, "%zu of %zu", answered, fleet->count);
    report_outcome(report, "Live sandboxes that run a command", value, "all", answered == fleet->count);
    return 0;
}

int measure_many(const struct bench *bench, struct report *report, struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);
    _auto_fleet_ struct fleet fleet = {0};
    _auto_samples_ struct samples with_none = {0}, with_many = {0};
    char what[64];

    if (time_creates(bench, &client, &with_none, err) < 0)
        return err->code;

    double start = now_ms();
    if (fleet_grow(&fleet, &client, bench_count(bench, 2000, 200), err) < 0)
        return err->code;
    double growing_ms = now_ms() - start;

    if (call_roll(&fleet, report, err) < 0 || time_creates(bench, &client, &with_many, err) < 0)
        return err->code;

    snprintf(what, sizeof what, "Create and `/bin/true` with %zu live", fleet.count);
    report_comparison(report, &(struct comparison){what, &with_many, "with none", &with_none, .bar = 1.75});
    report_note(report, "many: %zu samples of each. Creating the %zu, one after another, took %.1f s.",
                with_many.count, fleet.count, growing_ms / 1e3);
    return 0;
}
