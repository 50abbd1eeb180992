/*
 * With no overlay between, a container could reach the host through a folder's sockets and FIFOs, or leave a
 * program there that runs with its caller's rights. Its first process shuts both ways.
 */
#pragma once

#include "warden/tier.h"

bool launch_writes_in_place(const struct launch *launch);
/* Once all is mounted. */
int in_place_guard(const struct launch *launch, struct error *err);
