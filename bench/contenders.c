#include "contenders.h"

#include "bare.h"
#include "command.h"
#include "pace.h"

#include <stdio.h>

#define PROGRAM "/bin/true"

static int prepare_hutch(struct trial *trial, struct error *err)
{
    return client_connect(trial->client, err);
}

static int run_first_command(struct trial *trial, struct error *err)
{
    struct command_result result;

    if (command_run_true(&trial->sandbox, &result, err) < 0)
        return err->code;
    trial->ended_at = result.ended_at;
    return 0;
}

static int run_hutch(struct trial *trial, struct error *err)
{
    return tier_create(trial->contender->argument, trial->client, &trial->sandbox, err)
               ?: run_first_command(trial, err);
}

static int run_template(struct trial *trial, struct error *err)
{
    return sandbox_create_from(trial->client, trial->contender->argument, &trial->sandbox, err)
               ?: run_first_command(trial, err);
}

static int run_create_call(struct trial *trial, struct error *err)
{
    if (tier_create(trial->contender->argument, trial->client, &trial->sandbox, err) < 0)
        return err->code;
    trial->ended_at = now_ms();
    return command_run_true(&trial->sandbox, NULL, err);
}

static int clean_hutch(struct trial *trial, struct error *err)
{
    return sandbox_kill(&trial->sandbox, err);
}

static int prepare_runc(struct trial *trial, struct error *err)
{
    return runc_prepare(trial->scratch, trial->number, (const char *[]){PROGRAM, NULL}, err);
}

static int run_runc(struct trial *trial, struct error *err)
{
    return runc_run(trial->contender->argument, trial->scratch, trial->number, NULL, err);
}

static int run_runc_kept(struct trial *trial, struct error *err)
{
    return runc_run(trial->contender->argument, trial->scratch, trial->number, "--keep", err);
}

static int clean_runc(struct trial *trial, struct error *err)
{
    return runc_delete(trial->contender->argument, trial->scratch, trial->number, err);
}

static int run_bubblewrap(struct trial *trial, struct error *err)
{
    const char *rootfs = trial->scratch->rootfs;
    const char *argv[] = {"bwrap", "--unshare-all", "--ro-bind", rootfs,  "/", "--proc",
                          "/proc", "--dev",         "/dev",      PROGRAM, NULL};

    return scratch_run(trial->scratch, argv, err);
}

static int prepare_bare(struct trial *trial, struct error *err)
{
    return bare_prepare(trial->scratch, trial->number, err);
}

static int run_bare(struct trial *trial, struct error *err)
{
    return bare_run(trial->scratch, trial->number, PROGRAM, err);
}

const struct contender contender_hutch = {prepare_hutch, run_hutch, clean_hutch, &tier_default};
const struct contender contender_runc = {prepare_runc, run_runc, clean_runc, &runtime_runc};
const struct contender contender_runc_kept = {prepare_runc, run_runc_kept, clean_runc, &runtime_runc};
const struct contender contender_bubblewrap = {.run = run_bubblewrap};
const struct contender contender_bare = {.prepare = prepare_bare, .run = run_bare};

struct contender contender_of_runtime(const struct runtime *runtime)
{
    return (struct contender){prepare_runc, run_runc, clean_runc, runtime};
}

struct contender contender_of_template(const char *name)
{
    return (struct contender){prepare_hutch, run_template, clean_hutch, name};
}

struct contender contender_in_tier(const struct tier *tier)
{
    return (struct contender){prepare_hutch, run_hutch, clean_hutch, tier};
}

struct contender contender_creating_in_tier(const struct tier *tier)
{
    return (struct contender){prepare_hutch, run_create_call, clean_hutch, tier};
}

int trial_prepare(struct trial *trial, const struct contender *contender, const struct bench *bench,
                  struct client *client, struct error *err)
{
    *trial = (struct trial){.contender = contender,
                            .scratch = &bench->scratch,
                            .client = client,
                            .number = scratch_next_number()};
    return contender->prepare ? contender->prepare(trial, err) : 0;
}

int trial_run(struct trial *trial, struct error *err)
{
    int r = trial->contender->run(trial, err);

    if (trial->ended_at == 0)
        trial->ended_at = now_ms();
    return r;
}

int trial_clean(struct trial *trial, struct error *err)
{
    int r = trial->contender && trial->contender->clean ? trial->contender->clean(trial, err) : 0;

    trial->contender = NULL;
    return r;
}

void trial_discard(struct trial *trial)
{
    struct error err;

    if (trial_clean(trial, &err) < 0)
        fprintf(stderr, "hutch-bench: %s\n", err.message);
}

int contender_sample(const struct contender *contender, const struct bench *bench, struct client *client,
                     struct samples *samples, struct error *err)
{
    _auto_(trial_discard) struct trial trial = {0};

    if (trial_prepare(&trial, contender, bench, client, err) < 0 || settle(SETTLE_MS, err) < 0)
        return err->code;

    double start = now_ms();
    if (trial_run(&trial, err) < 0)
        return err->code;
    if (samples)
        samples_add(samples, trial.ended_at - start);
    return trial_clean(&trial, err);
}

int contenders_compare(const struct contender *ours, const struct contender *theirs,
                       const struct bench *bench, size_t rounds, struct comparison row, struct report *report,
                       struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);
    _auto_samples_ struct samples our_samples = {0}, their_samples = {0};

    for (size_t round = 0; round <= rounds; round++) {
        if (pools_await_full(bench, err) < 0 ||
            contender_sample(ours, bench, &client, round ? &our_samples : NULL, err) < 0)
            return err->code;
        if (theirs && (pools_await_full(bench, err) < 0 ||
                       contender_sample(theirs, bench, &client, round ? &their_samples : NULL, err) < 0))
            return err->code;
    }
    row.ours = &our_samples;
    row.theirs = &their_samples;
    report_comparison(report, &row);
    return 0;
}
