/* The microvm tiers: QEMU in a jail. Every sandbox is a clone of a machine that has booted once. */
#pragma once

#include "warden/tier.h"

extern const struct tier microvm_tier, emulated_microvm_tier;
