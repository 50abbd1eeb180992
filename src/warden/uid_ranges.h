/*
 * Hands out ranges of 65536 uids. All servers on a host share one table of which process holds each. A range
 * is free once its holder is gone, so no crash can leak one.
 */
#pragma once

#include "base/config.h"

#include <sys/types.h>

#define UID_RANGE_SIZE 65536

struct uid_ranges {
    pid_t *holders;
    unsigned first;
    unsigned count;
};

int uid_ranges_open(const struct config *config, struct uid_ranges *ret, struct error *err);
/* The caller holds it until it passes it on. */
int uid_range_claim(const struct uid_ranges *ranges, uid_t *ret_first, struct error *err);
/* The holder must be the last process of the range to end. 0 frees it. */
void uid_range_pass(const struct uid_ranges *ranges, uid_t first, pid_t holder);
