/*
 * The sandbox's commits, as a bundle. git runs only in a scratch repository of our own, which is given the
 * sandbox's objects and nothing else, and borrows those of the caller's.
 */
#pragma once

#include "cli/workspace/changes.h"

/*
 * Chooses and fetches anew. Writes `path` and gives an array of its refs, unless the caller's repository has
 * all that the sandbox's has.
 */
int bundle_make(struct changes *changes, const struct workspace *record, int root_fd, const char *path,
                json_t **ret_refs, struct error *err);
