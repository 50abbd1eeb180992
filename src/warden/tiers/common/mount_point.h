#pragma once

#include "base/error.h"

/* Makes the folder for a volume in a sandbox's root, and returns a descriptor of it. Never run it as real
 * root. */
int mount_point_open(const char *root, const char *path, struct error *err);
