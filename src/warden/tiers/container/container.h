/* The container tier: namespaces, a uid range, a seccomp filter and cgroups, on the host's kernel. */
#pragma once

#include "warden/tier.h"

extern const struct tier container_tier;
