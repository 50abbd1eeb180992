/* The memory that idle sandboxes of one tier take. */
#pragma once

#include "tier.h"

/* In bytes for each sandbox. */
struct density {
    size_t count;
    double unused_pss; /* before its first command */
    double pss;
    double host_wide; /* as the idle measure counts it */
};

/* The tier must be UNPOOLED, so that the processes that start meanwhile are those of these sandboxes. */
int density_read(const struct tier *tier, const struct bench *bench, struct density *ret, struct error *err);
