/* A snapshot and a fork of files only: of a sandbox that holds much, against one that holds nothing. */
#include "base/memory.h"
#include "contenders.h"
#include "contents.h"
#include "pace.h"
#include "travel.h"

#define WARM_UP_ROUNDS 3

struct source {
    struct sandbox sandbox;
    size_t megabytes;
    size_t mark;
};

/* Times one copy, and checks it. */
typedef int copy_function(const struct source *source, struct samples *samples, struct error *err);

struct timings {
    struct samples empty, synced, unsynced;
};

static void source_discard(struct source *source)
{
    sandbox_discard(&source->sandbox);
}

static void timings_free(struct timings *timings)
{
    samples_free(&timings->empty);
    samples_free(&timings->synced);
    samples_free(&timings->unsynced);
}

static int source_create(struct client *client, size_t megabytes, struct source *source, struct error *err)
{
    source->megabytes = megabytes;
    if (sandbox_create(client, &source->sandbox, err) < 0)
        return err->code;
    return contents_fill(&source->sandbox, megabytes, err);
}

static int copy_by_snapshot(const struct source *source, struct samples *samples, struct error *err)
{
    _auto_snapshot_ struct snapshot snapshot = {0};
    _auto_sandbox_ struct sandbox copy = {0};

    double start = now_ms();
    if (snapshot_take(&source->sandbox, false, &snapshot, err) < 0)
        return err->code;
    samples_add(samples, now_ms() - start);

    if (sandbox_create_from(source->sandbox.client, snapshot.id, &copy, err) < 0)
        return err->code;
    return contents_check(&copy, source->megabytes, source->mark, err);
}

static int copy_by_fork(const struct source *source, struct samples *samples, struct error *err)
{
    _auto_fleet_ struct fleet copies = {0};

    double start = now_ms();
    if (sandbox_fork(&source->sandbox, 1, false, &copies, err) < 0)
        return err->code;
    samples_add(samples, now_ms() - start);
    return contents_check(&copies.sandboxes[0], source->megabytes, source->mark, err);
}

/* With a new mark each time, no earlier copy can pass for this one. */
static int sample(copy_function *copy, struct source *source, struct samples *samples, struct error *err)
{
    if (contents_mark(&source->sandbox, ++source->mark, err) < 0 || settle(SETTLE_MS, err) < 0)
        return err->code;
    return copy(source, samples, err);
}

/* Each sample needs a new sandbox. The last is left in `full`. */
static int time_unsynced(copy_function *copy, struct client *client, size_t count, size_t megabytes,
                         struct source *full, struct samples *samples, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (sandbox_kill(&full->sandbox, err) < 0 || source_create(client, megabytes, full, err) < 0 ||
            sample(copy, full, samples, err) < 0)
            return err->code;
    return 0;
}

static void add_rows(struct report *report, const char *name, size_t megabytes, const struct timings *timings)
{
    _auto_free_ char *synced = xasprintf("Disk-only %s, holding %zu MB that is synced", name, megabytes);

    report_comparison(report, &(struct comparison){synced, &timings->synced, "empty", &timings->empty,
                                                   .bar = 2, .slack_ms = 10});
    report_comparison(report, &(struct comparison){"The same, just written", &timings->unsynced, "empty",
                                                   &timings->empty, .bar = 0});
    report_note(report, "Disk-only %s: %zu samples of each, and %zu just written.", name,
                timings->synced.count, timings->unsynced.count);
}

static int compare(const struct bench *bench, const char *name, copy_function *copy, struct report *report,
                   struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);
    _auto_(source_discard) struct source empty = {0}, full = {0};
    _auto_(timings_free) struct timings timings = {0}, warm_up = {0};
    _auto_snapshot_ struct snapshot syncing = {0};
    size_t rounds = bench_count(bench, 30, 5), megabytes = bench->quick ? 100 : 1000;

    if (time_unsynced(copy, &client, bench->quick ? 1 : 3, megabytes, &full, &timings.unsynced, err) < 0 ||
        snapshot_take(&full.sandbox, false, &syncing, err) < 0 || source_create(&client, 0, &empty, err) < 0)
        return err->code;
    for (size_t round = 0; round < WARM_UP_ROUNDS + rounds; round++) {
        struct timings *into = round < WARM_UP_ROUNDS ? &warm_up : &timings;

        if (sample(copy, &full, &into->synced, err) < 0 || sample(copy, &empty, &into->empty, err) < 0)
            return err->code;
    }
    add_rows(report, name, megabytes, &timings);
    return 0;
}

int measure_snapshot(const struct bench *bench, struct report *report, struct error *err)
{
    if (compare(bench, "snapshot", copy_by_snapshot, report, err) < 0)
        return err->code;
    return compare(bench, "fork", copy_by_fork, report, err);
}
