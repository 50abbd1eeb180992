/* The microvm tier against a cold boot and the container tier, and the memory of its clones. */
#include "cold_boot.h"
#include "density.h"

static int compare_with_boot(const struct tier *unpooled, const struct bench *bench, struct report *report,
                             struct error *err)
{
    _auto_(cold_boot_close) struct cold_boot boot = {0};
    const struct contender ours = contender_in_tier(unpooled), theirs = contender_cold_boot(&boot);
    const struct row_name name = tier_row(unpooled, "create with no pool, then `/bin/true` has exited");
    const struct comparison row = {
        name.text, .against = tier_is_emulated(unpooled) ? "an emulated cold boot" : "a cold boot",
        .bar = 0.06};
    size_t rounds = bench_count(bench, 5, 2);

    if (cold_boot_open(&boot, unpooled, bench, err) < 0 ||
        contenders_compare(&ours, bench->alone ? NULL : &theirs, bench, rounds, row, report, err) < 0)
        return err->code;
    report_note(report, "%s: %zu creates with no pool, and as many boots.", unpooled->in_force, rounds);
    return 0;
}

static int compare_with_container(const struct bench *bench, struct report *report, struct error *err)
{
    size_t rounds = bench_count(bench, 30, 5);
    struct tier pooled, container;

    if (tier_open(bench, "microvm", POOLED, &pooled, err) < 0 ||
        tier_open(bench, "container", POOLED, &container, err) < 0)
        return err->code;

    const struct contender ours = contender_creating_in_tier(&pooled),
                           theirs = contender_creating_in_tier(&container);
    const struct row_name name = tier_row(&pooled, "the create call, from the pool");
    if (contenders_compare(&ours, &theirs, bench, rounds,
                           (struct comparison){name.text, .against = "the container tier", .bar = 2}, report,
                           err) < 0)
        return err->code;
    report_note(report, "%s: %zu create calls in each tier.", pooled.in_force, rounds);
    return 0;
}

int measure_microvm(const struct bench *bench, struct report *report, struct error *err)
{
    struct density density;
    struct tier unpooled;

    if (tier_open(bench, "microvm", UNPOOLED, &unpooled, err) < 0 ||
        compare_with_boot(&unpooled, bench, report, err) < 0 ||
        compare_with_container(bench, report, err) < 0 || density_read(&unpooled, bench, &density, err) < 0)
        return err->code;
    report_amount(report, tier_row(&unpooled, "PSS of an idle clone").text, density.pss / 1e6, "MB", 25);
    report_note(report, "%s: over %zu clones. Before its first command, each had %.3f MB.", unpooled.in_force,
                density.count, density.unused_pss / 1e6);
    return 0;
}
