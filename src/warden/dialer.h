/* A node's api can open no connection. This process starts them for it, to the Kubernetes API alone, and
 * reads nothing from them. */
#pragma once

#include "base/config.h"

__attribute__((noreturn)) void dialer_run(const struct config *config, int link_fd);
