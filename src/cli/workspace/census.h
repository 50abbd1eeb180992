/*
 * The names in a mounted folder when its sandbox began. Without them, a file that was since deleted outside
 * would pass for one that the sandbox has added. They are read beside the command, which does not wait.
 */
#pragma once

#include "cli/workspace/record.h"

/* In a process of its own, which may outlast the command and us: the sandbox can go on later. */
void census_start(const struct remote_sandbox *sandbox, const struct workspace *record);

/* Waits for it. The keys are the paths' bytes, and the values their inodes. Empty if there is no census. */
json_t *census_load(const struct remote_sandbox *sandbox);
void census_forget(const struct remote_sandbox *sandbox);
