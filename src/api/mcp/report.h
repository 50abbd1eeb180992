/* The result of a call, made from its job. */
#pragma once

#include "api/mcp/job.h"

#define UNSEEN_OUTPUT (-1)

/* Waits until it ends, needs a new approval or the time is up. Fails only if the caller is cancelled. */
int report_await(struct job *job, int64_t wait_ms);
/* With its output from `offset`, or with UNSEEN_OUTPUT with that which no result has had. May wait. */
json_t *report_of_job(struct job *job, int64_t offset);
json_t *report_of_text(const struct buffer *text, bool is_error);
