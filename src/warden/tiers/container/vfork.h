/* Between a vfork and its exec two processes share their memory, and CRIU can save neither. */
#pragma once

#include "warden/cgroup.h"

/* Lets a frozen cgroup run on for moments, until it has no such pair. */
int freeze_between_vforks(struct cgroup cgroup, struct error *err);
