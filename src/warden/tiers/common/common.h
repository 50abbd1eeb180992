/* What every worker sets up, whichever tiers it serves. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* The seccomp filter of containers and monitors. */
extern struct buffer common_filter;

int common_prepare(struct error *err);
/* Work that a start puts off until after its answer. */
void common_after_start(void);
