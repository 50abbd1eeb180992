/* Samples of a sandbox's usage, as the host measures it. An idle sandbox is not sampled, so it costs nothing.
 */
#pragma once

#include "sandbox/sandbox.h"

/* Something happened in it: sample it until it is idle again. */
void metrics_watch(struct sandbox *sandbox);
/* Adds a sample, unless the last is younger than that. */
int metrics_refresh(struct sandbox *sandbox, int64_t max_age_ms, struct error *err);
/* NULL if there is none yet. */
const struct sample *metrics_latest(const struct sandbox *sandbox);
/* Its counters start again from zero. */
void metrics_forget(struct sandbox *sandbox);
/* Keeps no sample. */
int metrics_measure(const struct sandbox *sandbox, struct usage *ret, struct error *err);
