/* How `hutch run NAME DIR` learns of profiles. */
#pragma once

#include "cli/run_plan.h"

/* Whether there is a profile of that name. Adds all names, with ", " between, to `names` unless that is NULL.
 */
bool run_profile_exists(const char *name, struct buffer *names);
/* Runs in a fiber, once the server is found and before there is a sandbox. */
int run_profile_fill_plan(const char *name, const struct command *command, struct run_plan *plan,
                          struct error *err);
