/* Patches in git's format. The lines of a text are compared by this machine's diff. */
#pragma once

#include "cli/workspace/changes.h"

/* Needs both versions fetched. Adds nothing for a folder. */
int patch_add(const struct change *change, struct buffer *out, struct error *err);
