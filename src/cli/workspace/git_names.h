#pragma once

#include <stdbool.h>

/* Whether a name in the path is .git, as any filesystem that Linux mounts might read it. */
bool path_passes_git(const char *path);
