/* Takes old events off the start of each chain, and records where it now begins. */
#pragma once

#include "base/config.h"

void expiry_open(const struct audit_config *config);
