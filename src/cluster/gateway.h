/* The one address of a fleet. It keeps nothing that it cannot read again from Kubernetes and the nodes. */
#pragma once

#include "base/config.h"

/* Returns at SIGTERM, once the calls that are under way have had a moment. */
int gateway_run(const struct config *config, struct error *err);
