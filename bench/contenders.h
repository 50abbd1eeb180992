/* The ways to run /bin/true in a new sandbox. */
#pragma once

#include "bench.h"
#include "runc.h"
#include "tier.h"

/* Long enough for the kernel to finish freeing a network namespace. */
#define SETTLE_MS 50

struct trial;

typedef int step_function(struct trial *trial, struct error *err);

struct contender {
    step_function *prepare; /* or NULL */
    step_function *run;
    step_function *clean; /* or NULL */
    const void *argument;
};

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

/* These borrow their argument. */
struct contender contender_of_runtime(const struct runtime *runtime);
struct contender contender_of_template(const char *name);
struct contender contender_in_tier(const struct tier *tier);
/* The same, timed only until the reply to the create. */
struct contender contender_creating_in_tier(const struct tier *tier);

int trial_prepare(struct trial *trial, const struct contender *contender, const struct bench *bench,
                  struct client *client, struct error *err);
int trial_run(struct trial *trial, struct error *err);
/* Also for a trial that failed, or is zeroed. */
int trial_clean(struct trial *trial, struct error *err);
void trial_discard(struct trial *trial);

/* Lets the machine settle and times one trial. `samples` is NULL for a warm-up. */
int contender_sample(const struct contender *contender, const struct bench *bench, struct client *client,
                     struct samples *samples, struct error *err);
/* Takes turns, each with full pools, after one round of warm-up, and adds the row. Leaves out `theirs` if it
 * is NULL. */
int contenders_compare(const struct contender *ours, const struct contender *theirs,
                       const struct bench *bench, size_t rounds, struct comparison row, struct report *report,
                       struct error *err);
