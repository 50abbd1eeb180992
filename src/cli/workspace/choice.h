/* From the paths that a user names to the changes that they stand for. */
#pragma once

#include "cli/workspace/verdict.h"

/* Lists, chooses and fetches. `given` ends with NULL, and none means all. The commits go by the name .git. */
int choice_make(struct application *application, const struct remote_sandbox *sandbox, char *const *given,
                bool *ret_wants_commits, struct error *err);
