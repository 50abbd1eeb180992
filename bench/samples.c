#include "samples.h"

#include "base/memory.h"

void samples_free(struct samples *samples)
{
    free(samples->values);
    *samples = (struct samples){0};
}

void samples_add(struct samples *samples, double value)
{
    size_t at = samples->count++;

    samples->values = xrealloc(samples->values, samples->count * sizeof value);
    for (; at > 0 && samples->values[at - 1] > value; at--)
        samples->values[at] = samples->values[at - 1];
    samples->values[at] = value;
}

double samples_percentile(const struct samples *samples, unsigned percent)
{
    return samples->values[(samples->count * percent + 99) / 100 - 1];
}
