/* The ways to run /bin/true in a new sandbox. */
#pragma once

#include "bench.h"
#include "sandbox.h"

/* Long enough for the kernel to finish freeing a network namespace. */
#define SETTLE_MS 50

struct contender;

/* One run. Of its three steps only the second is timed. */
struct trial {
    const struct contender *contender;
    const struct scratch *scratch;
    struct client *client;
    unsigned number;
    struct sandbox sandbox;
    double ended_at;
};

extern const struct contender contender_hutch, contender_runc, contender_runc_kept, contender_bubblewrap,
    contender_bare;

int trial_prepare(struct trial *trial, const struct contender *contender, const struct bench *bench,
                  struct client *client, struct error *err);
int trial_run(struct trial *trial, struct error *err);
/* Also for a trial that failed, or is zeroed. */
int trial_clean(struct trial *trial, struct error *err);
void trial_discard(struct trial *trial);

/* Lets the machine settle and times one trial. `samples` is NULL for a warm-up. */
int contender_sample(const struct contender *contender, const struct bench *bench, struct client *client,
                     struct samples *samples, struct error *err);
