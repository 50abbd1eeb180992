/* Every route, with its scope. Each table ends with an empty one. */
#pragma once

#include "api/request.h"

extern const struct route control_routes[];
extern const struct route envd_routes[];
extern const struct route interpreter_routes[];
extern const struct route port_routes[];
