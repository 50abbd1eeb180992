/* The OCI description of a sandbox. */
#pragma once

#include "warden/tier.h"

/* Paths in the jail. */
#define BUNDLE_ROOT "/rootfs"
#define BUNDLE_TOOLS "/tools"
#define BUNDLE_ATTACHED "/attached%zu"

void bundle_write(const struct launch *launch, const char *agent, struct buffer *out);
