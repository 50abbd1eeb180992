/* The container that bare CRIU copies: an init and a holder, with no cgroup and no seccomp. */
#pragma once

#include "holder.h"
#include "scratch.h"

#include <sys/types.h>

#define ORIGINAL_DEVICE_COUNT 6

/* The names in /dev that are bound from the host. */
extern const char *const original_devices[ORIGINAL_DEVICE_COUNT];

/* Returns once the holder is ready. `ret` is the init, a child for peer_stop(), and is set on failure too. */
int original_start(const struct scratch *scratch, const struct holder *holder, pid_t *ret, struct error *err);
