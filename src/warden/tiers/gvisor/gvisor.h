/* The gvisor tier: runsc in a jail, on the same overlay that a container would have. */
#pragma once

#include "warden/tier.h"

extern const struct tier gvisor_tier;
