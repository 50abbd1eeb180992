/* What egress reports. It faces hostile traffic, so a report is checked like any other input. */
#pragma once

#include "sandbox/sandbox.h"

/* Returns once it is stored. */
void decisions_take_report(json_t *report);
/* Adds a line "hutch: REASON" for each host that the sandbox has failed to reach since then. */
void decisions_explain_since(struct sandbox *sandbox, int64_t unix_ms, const char *line_end,
                             struct buffer *out);
