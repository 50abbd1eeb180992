/* The names in git's index. No git is run for them, since a sandbox may have written the repository's
 * settings. */
#pragma once

#include "base/json.h"

/* An object whose keys are the paths, and the folders that lead to them. NULL if the format is unknown. */
json_t *git_index_paths(struct cursor index);
