/*
 * The names in a mounted folder when its sandbox began. Without them, a file that was since deleted outside
 * would pass for one that the sandbox has added. They are read beside the command, which does not wait.
 */
#pragma once

#include "cli/workspace/record.h"

/* Only one at a time. The stop gives up one that is not finished. */
void census_start(const struct remote_sandbox *sandbox, const struct workspace *record);
void census_stop(void);

/* An object whose keys are the paths' bytes. It is empty if there is no census. */
json_t *census_load(const struct remote_sandbox *sandbox);
void census_forget(const struct remote_sandbox *sandbox);
