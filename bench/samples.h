/* Timings in milliseconds. A zeroed set is empty. */
#pragma once

#include "base/cleanup.h"

struct samples {
    double *values; /* ascending */
    size_t count;
};

#define _auto_samples_ _auto_(samples_free)

void samples_free(struct samples *samples);
void samples_add(struct samples *samples, double value);
/* By nearest rank, so always a value that was seen. The set must not be empty. */
double samples_percentile(const struct samples *samples, unsigned percent);
