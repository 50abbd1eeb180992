/* The gvisor tier against bare runsc. */
#include "base/memory.h"
#include "contenders.h"
#include "measure_exec.h"

#include <sys/prctl.h>

static int compare(const struct bench *bench, const struct runtime *runsc, struct report *report,
                   struct error *err)
{
    size_t rounds = bench_count(bench, 30, 5);
    struct tier tier;

    if (tier_open(bench, "gvisor", POOLED, &tier, err) < 0)
        return err->code;

    const struct contender ours = contender_in_tier(&tier), theirs = contender_of_runtime(runsc);
    const struct row_name create = tier_row(&tier, "create from the pool, then `/bin/true` has exited"),
                          exec = tier_row(&tier, "`/bin/true` in a live sandbox");
    const struct exec_match match = {
        &tier, runsc, bench_count(bench, 100, 10), {exec.text, .against = "`runsc exec`", .bar = 0.5}};
    if (contenders_compare(&ours, bench->alone ? NULL : &theirs, bench, rounds,
                           (struct comparison){create.text, .against = "`runsc run`", .bar = 0.25}, report,
                           err) < 0 ||
        exec_compare(&match, bench, report, err) < 0)
        return err->code;
    report_note(report, "gvisor: %zu creates and %zu commands of each.", rounds, match.rounds);
    return 0;
}

int measure_gvisor(const struct bench *bench, struct report *report, struct error *err)
{
    _auto_free_ char *program = xasprintf("%s/tiers/gvisor/chosen", bench->state_dir);
    _auto_buffer_ struct buffer version = {0};
    const struct runtime runsc = {"runsc",
                                  {program, "--network=none", "--ignore-cgroups", "--platform=systrap"}};

    /* runsc waits until its processes are reaped, which the host's init may be slow to do. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int r = compare(bench, &runsc, report, err);
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    if (r < 0 || bench->alone)
        return r;
    if (scratch_version(&bench->scratch, program, &version, err) < 0)
        return err->code;
    report_note(report, "gvisor: both sides have %s.", buffer_text(&version));
    return 0;
}
