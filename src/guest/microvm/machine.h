/* A microVM's agent is its init, and starts in the initramfs. */
#pragma once

#include "base/error.h"
#include "wire/side.h"

/* Mounts the kernel's filesystems, loads its modules, and puts the two ports where an agent expects them. */
int devices_set_up(struct error *err);
/* Makes the sandbox's overlay the root. */
int disks_mount(const struct order *order, struct error *err);
/* The layer's filesystem only ever grows. */
void disks_fit(uint64_t filesystem_size);
