#pragma once

#include "warden/tier.h"

extern const struct tier pod_tier;
