/* Decisions, in words for the user and in batches for api. Equal ones are counted, so a flood stays small. */
#pragma once

#include "egress/tenant.h"

struct verdict {
    enum cause cause;
    char reason[ERROR_MESSAGE_SIZE];
};

/* These fill the verdict, and return whether it allows. */
bool verdict_by_rule(struct verdict *verdict, const struct tenant *tenant, const char *what,
                     const struct rule *rule);
bool verdict_explain(struct verdict *verdict, const struct tenant *tenant, const struct attempt *attempt,
                     enum cause cause);
_printf_(3, 4) bool verdict_set(struct verdict *verdict, enum cause cause, const char *format, ...);

/* Its name or number. Returns that or `storage`. */
const char *attempt_host(const struct attempt *attempt, char storage[IP_TEXT_SIZE]);

/* `kind` is "dns", "tcp" or "http". */
void report_decision(struct tenant *tenant, const char *kind, const struct attempt *attempt,
                     const struct verdict *verdict);
/* Sees to it that the count of bytes sent goes out soon. */
void report_soon(struct tenant *tenant);
void report_flush(struct tenant *tenant);
