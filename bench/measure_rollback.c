/* A rollback to a snapshot of files, and a command. */
#include "contents.h"
#include "duel.h"
#include "travel.h"

#define MARK_SAVED 1
#define MARK_CHANGED 2

static int change(const struct sandbox *sandbox, const void *snapshot, struct error *err)
{
    return contents_mark(sandbox, MARK_CHANGED, err);
}

static int roll_back(const struct sandbox *sandbox, const void *snapshot, struct error *err)
{
    return sandbox_roll_back(sandbox, snapshot, err);
}

static int check_undone(const struct sandbox *sandbox, const void *snapshot, struct error *err)
{
    return contents_check(sandbox, 0, MARK_SAVED, err);
}

static const struct duel duel = {
    .name = "rollback",
    .what = "Disk-only rollback, then `/bin/true` has exited",
    .bar = 1,
    .prepare = change,
    .run = roll_back,
    .check = check_undone,
};

int measure_rollback(const struct bench *bench, struct report *report, struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);
    _auto_sandbox_ struct sandbox sandbox = {0};
    _auto_snapshot_ struct snapshot snapshot = {0};

    if (sandbox_create(&client, &sandbox, err) < 0 || contents_mark(&sandbox, MARK_SAVED, err) < 0 ||
        snapshot_take(&sandbox, false, &snapshot, err) < 0)
        return err->code;
    return duel_run(&duel, bench, &sandbox, &snapshot, report, err);
}
