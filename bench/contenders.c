#include "contenders.h"

#include "bare.h"
#include "command.h"
#include "pace.h"
#include "runc.h"

#include <stdio.h>

#define PROGRAM "/bin/true"

typedef int step_function(struct trial *trial, struct error *err);

struct contender {
    step_function *prepare; /* or NULL */
    step_function *run;
    step_function *clean; /* or NULL */
};

static int prepare_hutch(struct trial *trial, struct error *err)
{
    return client_connect(trial->client, err);
}

static int run_hutch(struct trial *trial, struct error *err)
{
    struct command_result result;

    if (sandbox_create(trial->client, &trial->sandbox, err) < 0 ||
        command_run_true(&trial->sandbox, &result, err) < 0)
        return err->code;
    trial->ended_at = result.ended_at;
    return 0;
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
    return runc_run(trial->scratch, trial->number, NULL, err);
}

static int run_runc_kept(struct trial *trial, struct error *err)
{
    return runc_run(trial->scratch, trial->number, "--keep", err);
}

static int clean_runc(struct trial *trial, struct error *err)
{
    return runc_delete(trial->scratch, trial->number, err);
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

const struct contender contender_hutch = {prepare_hutch, run_hutch, clean_hutch};
const struct contender contender_runc = {prepare_runc, run_runc, clean_runc};
const struct contender contender_runc_kept = {prepare_runc, run_runc_kept, clean_runc};
const struct contender contender_bubblewrap = {NULL, run_bubblewrap, NULL};
const struct contender contender_bare = {prepare_bare, run_bare, NULL};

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
    const struct contender *contender = take_pointer(&trial->contender);

    return contender && contender->clean ? contender->clean(trial, err) : 0;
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
