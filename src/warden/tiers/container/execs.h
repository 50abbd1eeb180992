/* Root only sets up the gate. Its reader is outside the container, with no right beyond that container. */
#pragma once

#include "warden/tier.h"

int container_watch_execs(const struct record *record, const struct launch *launch, int out_fd,
                          struct error *err);
