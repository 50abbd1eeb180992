/* With audit.execs: an event for each program that starts inside a sandbox, and one for each time that some
 * may not have. */
#pragma once

#include "sandbox/sandbox.h"

/* For a body that has just been connected. It fails if that body cannot be watched, and must then not be
 * used. */
int execs_watch(struct sandbox *sandbox, enum channel_past past, struct error *err);
