/* A fork with memory, against bare CRIU; and a fork of many, against a fork of one. */
#include "base/memory.h"
#include "command.h"
#include "contenders.h"
#include "criu.h"
#include "original.h"
#include "pace.h"
#include "peer.h"
#include "travel.h"

#define WARM_UP_ROUNDS 1
#define SMALL_MB 6
#define LARGE_MB 256
#define MANY 20
#define MANY_SETTLE_MS 200

static int create_source(struct client *client, const struct holder *holder, struct sandbox *ret,
                         struct error *err)
{
    return sandbox_create(client, ret, err) < 0 ? err->code : command_run(ret, holder->argv, NULL, err);
}

static int time_fork(const struct sandbox *source, size_t count, struct samples *samples, struct error *err)
{
    const char *check[] = {"/bin/bash", "-c", holder_check, NULL};
    _auto_fleet_ struct fleet copies = {0};

    double start = now_ms();
    if (sandbox_fork(source, count, true, &copies, err) < 0)
        return err->code;
    samples_add(samples, now_ms() - start);

    for (size_t i = 0; i < count; i++) {
        if (command_run(&copies.sandboxes[i], check, NULL, err) < 0) {
            error_prepend(err, "a fork lacks the memory that was saved");
            return err->code;
        }
    }
    return 0;
}

static int time_criu(const struct bench *bench, pid_t original, struct samples *samples, struct error *err)
{
    double ms;

    if (settle(SETTLE_MS, err) < 0 || criu_time_copy(&bench->scratch, original, &ms, err) < 0)
        return err->code;
    samples_add(samples, ms);
    return 0;
}

static int against_criu(const struct bench *bench, size_t megabytes, size_t rounds, struct report *report,
                        struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);
    _auto_sandbox_ struct sandbox source = {0};
    _auto_(peer_stop) pid_t original = 0;
    _auto_samples_ struct samples ours = {0}, theirs = {0}, warm_up = {0};
    _auto_free_ char *what = xasprintf("Fork with memory, holding %zu MB", megabytes);
    struct holder holder;

    holder_init(&holder, megabytes);
    if (create_source(&client, &holder, &source, err) < 0 ||
        (!bench->alone && original_start(&bench->scratch, &holder, &original, err) < 0))
        return err->code;
    for (size_t round = 0; round < WARM_UP_ROUNDS + rounds; round++) {
        bool counts = round >= WARM_UP_ROUNDS;

        if (settle(SETTLE_MS, err) < 0 || time_fork(&source, 1, counts ? &ours : &warm_up, err) < 0 ||
            (!bench->alone && time_criu(bench, original, counts ? &theirs : &warm_up, err) < 0))
            return err->code;
    }

    report_comparison(report,
                      &(struct comparison){what, &ours, "`criu dump` and `restore`", &theirs, .bar = 1.3});
    report_note(report, "Fork at %zu MB: %zu samples of each.", megabytes, rounds);
    return 0;
}

/* Adds the dumps that it took to `dumps`. */
static int time_fork_of_many(const struct sandbox *source, struct samples *samples, struct samples *dumps,
                             struct error *err)
{
    size_t before, after;

    if (sandbox_count_dumps(source, &before, err) < 0 || settle(MANY_SETTLE_MS, err) < 0 ||
        time_fork(source, MANY, samples, err) < 0 || sandbox_count_dumps(source, &after, err) < 0)
        return err->code;
    samples_add(dumps, (double)(after - before));
    return 0;
}

static int many_against_one(const struct bench *bench, struct report *report, struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);
    _auto_sandbox_ struct sandbox source = {0};
    _auto_samples_ struct samples many = {0}, one = {0}, warm_up = {0}, dumps = {0};
    size_t rounds = bench_count(bench, 5, 1);
    struct holder holder;

    holder_init(&holder, SMALL_MB);
    if (create_source(&client, &holder, &source, err) < 0 || time_fork(&source, 1, &warm_up, err) < 0)
        return err->code;
    for (size_t round = 0; round < rounds; round++)
        if (settle(MANY_SETTLE_MS, err) < 0 || time_fork(&source, 1, &one, err) < 0 ||
            time_fork_of_many(&source, &many, &dumps, err) < 0)
            return err->code;

    double most = samples_percentile(&dumps, 100);
    _auto_free_ char *what = xasprintf("Fork of %d", MANY), *shown = xasprintf("%g", most);
    report_comparison(report, &(struct comparison){what, &many, "a fork of 1", &one, .bar = 10});
    report_outcome(report, "Dumps in one such fork", shown, "1",
                   samples_percentile(&dumps, 1) == 1 && most == 1);
    report_note(report, "%s: %zu samples of each.", what, rounds);
    return 0;
}

int measure_fork(const struct bench *bench, struct report *report, struct error *err)
{
    _auto_buffer_ struct buffer version = {0};

    if (!bench->alone) {
        if (scratch_version(&bench->scratch, criu_program(), &version, err) < 0)
            return err->code;
        report_note(report, "fork: against %s, %s.", criu_program(), buffer_text(&version));
    }
    if (against_criu(bench, SMALL_MB, bench_count(bench, 20, 3), report, err) < 0 ||
        against_criu(bench, LARGE_MB, bench_count(bench, 7, 2), report, err) < 0)
        return err->code;
    return many_against_one(bench, report, err);
}
