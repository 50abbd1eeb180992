/* The exec measure, for any tier and against any runtime. */
#pragma once

#include "runc.h"
#include "tier.h"

struct exec_match {
    const struct tier *tier;
    const struct runtime *runtime;
    size_t rounds;
    struct comparison row; /* less the samples */
};

int exec_compare(const struct exec_match *match, const struct bench *bench, struct report *report,
                 struct error *err);
