/* Bare CRIU: a dump of a container that runs on, and a restore beside it. */
#pragma once

#include "scratch.h"

#include <sys/types.h>

/* The one that hutch takes by default. */
const char *criu_program(void);
/* `original` is from original_start(). Gives the time of both steps, and checks and ends the copy. */
int criu_time_copy(const struct scratch *scratch, pid_t original, double *ret_ms, struct error *err);
