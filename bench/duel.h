/* A step on a live sandbox and then /bin/true in it, in turns with `runc run`. */
#pragma once

#include "bench.h"
#include "sandbox.h"

typedef int duel_step(const struct sandbox *sandbox, const void *argument, struct error *err);

struct duel {
    const char *name;
    const char *what;
    double bar;
    duel_step *prepare; /* untimed, or NULL */
    duel_step *run;
    duel_step *check; /* untimed, or NULL */
};

/* Adds the row and its note. The steps are given `argument`. */
int duel_run(const struct duel *duel, const struct bench *bench, const struct sandbox *sandbox,
             const void *argument, struct report *report, struct error *err);
