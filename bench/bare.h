/* The floor: the fewest system calls that run a program in a container, with no cgroup and no seccomp. */
#pragma once

#include "scratch.h"

int bare_prepare(const struct scratch *scratch, unsigned number, struct error *err);
/* Only for a process with one thread. */
int bare_run(const struct scratch *scratch, unsigned number, const char *program, struct error *err);
