/* One round of the burst measure, for any contender. */
#pragma once

#include "contenders.h"

/* Adds 50 samples. `samples` is NULL for a warm-up. */
int burst_sample(const struct contender *contender, const struct bench *bench, struct samples *samples,
                 struct error *err);
