/* A state folder may pass from a single server to a node, or back. What a fleet shares does not. */
#pragma once

#include "base/error.h"

/* Logs what the store holds that is not in force in this role. */
int leftovers_report(struct error *err);
