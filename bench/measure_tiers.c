/* The same work in each tier, with no bars. */
#include "command.h"
#include "contents.h"
#include "density.h"
#include "holder.h"
#include "measure_burst.h"
#include "pace.h"
#include "travel.h"

#define HELD_MB 6

struct journey {
    struct samples resume, snapshot, rollback;
};

static void journey_free(struct journey *journey)
{
    samples_free(&journey->resume);
    samples_free(&journey->snapshot);
    samples_free(&journey->rollback);
}

static void report_times(struct report *report, const struct tier *tier, const char *what,
                         const struct samples *samples)
{
    const struct row_name name = tier_row(tier, what);

    report_comparison(report, &(struct comparison){name.text, samples, .theirs = &(struct samples){0}});
}

/* PSS lacks the kernel's part, and the host-wide count lacks mapped files, so the larger is nearer. */
static int report_density(const struct tier *unpooled, const struct bench *bench, struct report *report,
                          struct error *err)
{
    struct density density;

    if (density_read(unpooled, bench, &density, err) < 0)
        return err->code;
    report_figure(report, tier_row(unpooled, "idle sandboxes per GB").text, "%.0f",
                  1e9 / MAX_OF(density.pss, density.host_wide));
    report_note(report, "%s: each of %zu idle sandboxes takes %.3f MB host-wide, and has %.3f MB of PSS.",
                unpooled->in_force, density.count, density.host_wide / 1e6, density.pss / 1e6);
    return 0;
}

static int report_bursts(const struct tier *tier, const struct bench *bench, size_t rounds,
                         struct report *report, struct error *err)
{
    const struct contender contender = contender_in_tier(tier);
    _auto_samples_ struct samples samples = {0};

    for (size_t round = 0; round < rounds; round++)
        if (pools_await_full(bench, err) < 0 || burst_sample(&contender, bench, &samples, err) < 0)
            return err->code;
    report_times(report, tier, "create and `/bin/true`, 50 at once", &samples);
    report_figure(report, tier_row(tier, "the same, p95").text, "%.2f ms", samples_percentile(&samples, 95));
    return 0;
}

static int time_until_true(const struct sandbox *sandbox, double start, struct samples *samples,
                           struct error *err)
{
    struct command_result result;

    if (command_run_true(sandbox, &result, err) < 0)
        return err->code;
    samples_add(samples, result.ended_at - start);
    return 0;
}

/* One sample of each. At the end the sandbox must have the snapshot's files, and its process. */
static int travel(const struct sandbox *sandbox, size_t mark, struct journey *journey, struct error *err)
{
    _auto_snapshot_ struct snapshot snapshot = {0};

    if (contents_mark(sandbox, mark, err) < 0 || settle(SETTLE_MS, err) < 0)
        return err->code;
    double start = now_ms();
    if (snapshot_take(sandbox, true, &snapshot, err) < 0)
        return err->code;
    samples_add(&journey->snapshot, now_ms() - start);

    if (contents_mark(sandbox, mark + 1, err) < 0 || settle(SETTLE_MS, err) < 0)
        return err->code;
    start = now_ms();
    if (sandbox_roll_back(sandbox, &snapshot, err) < 0 ||
        time_until_true(sandbox, start, &journey->rollback, err) < 0)
        return err->code;

    if (sandbox_pause(sandbox, err) < 0 || settle(SETTLE_MS, err) < 0)
        return err->code;
    start = now_ms();
    if (sandbox_resume(sandbox, err) < 0 || time_until_true(sandbox, start, &journey->resume, err) < 0)
        return err->code;

    return contents_check(sandbox, 0, mark, err)
               ?: command_run(sandbox, (const char *[]){"/bin/bash", "-c", holder_check, NULL}, NULL, err);
}

static int report_travel(const struct tier *tier, const struct bench *bench, size_t rounds,
                         struct report *report, struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);
    _auto_sandbox_ struct sandbox sandbox = {0};
    _auto_(journey_free) struct journey journey = {0}, warm_up = {0};
    struct holder holder;

    holder_init(&holder, HELD_MB);
    if (tier_create(tier, &client, &sandbox, err) < 0 || command_run(&sandbox, holder.argv, NULL, err) < 0 ||
        pools_await_full(bench, err) < 0)
        return err->code;
    for (size_t round = 0; round <= rounds; round++)
        if (travel(&sandbox, round, round ? &journey : &warm_up, err) < 0)
            return err->code;
    report_times(report, tier, "resume, then `/bin/true` has exited", &journey.resume);
    report_times(report, tier, "snapshot with memory", &journey.snapshot);
    report_times(report, tier, "rollback with memory, then `/bin/true` has exited", &journey.rollback);
    return 0;
}

int measure_tiers(const struct bench *bench, struct report *report, struct error *err)
{
    static const char *const names[] = {"container", "gvisor", "microvm"};
    size_t bursts = bench->quick ? 1 : 2, rounds = bench_count(bench, 10, 2);

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        struct tier pooled, unpooled;

        if (tier_open(bench, names[i], POOLED, &pooled, err) < 0 ||
            tier_open(bench, names[i], UNPOOLED, &unpooled, err) < 0 ||
            report_density(&unpooled, bench, report, err) < 0 ||
            report_bursts(&pooled, bench, bursts, report, err) < 0 ||
            report_travel(&pooled, bench, rounds, report, err) < 0) {
            error_prepend(err, "in the tier %s", names[i]);
            return err->code;
        }
    }
    report_note(report, "tiers: in each, %zu × 50 creates, and %zu samples of the rest.", bursts, rounds);
    return 0;
}
