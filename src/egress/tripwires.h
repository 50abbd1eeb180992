/* The tripwires that watch traffic. One that freezes or kills cuts it here and now, and api does the rest. */
#pragma once

#include "egress/tenant.h"

void tripwires_note_decision(struct tenant *tenant, const char *kind, const struct attempt *attempt,
                             enum cause cause);
/* These two are for bytes that are about to go out, and return whether they may. */
bool tripwires_note_sent(struct tenant *tenant, uint64_t before);
/* `tail` is as canaries.h has it. */
bool tripwires_scan(struct tenant *tenant, struct buffer *tail, const struct attempt *attempt,
                    struct cursor piece);
