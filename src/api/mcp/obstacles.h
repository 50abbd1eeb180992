/* What the policy has put in a job's way, told so that a model knows what to do next. */
#pragma once

#include "api/mcp/job.h"

/* Whether it waits for an approval of which the model has not been told. */
bool obstacles_have_news(const struct job *job);
/* Adds a remark for each approval that it waits for. Returns whether there is any. */
bool obstacles_explain_approvals(struct job *job, struct buffer *out);
/* Adds why the network has refused its sandbox since it began, unless its output has said so. May wait. */
void obstacles_explain_denials(const struct job *job, struct buffer *out);
