/* A child in namespaces of its own, for containers that are made by hand. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* Runs in the child. Returns only if it fails, with the step that did. */
typedef const char *enter_function(const void *argument);

/*
 * The namespaces are user, mount, pid, network, IPC and UTS, and those in `more_flags`. Ids map to
 * themselves. Only for a process with one thread. Returns the pid or -errno.
 */
pid_t namespaces_spawn(int more_flags, enter_function *enter, const void *argument, struct error *err);
/* For the child: mounts proc in the current folder and makes that the root. Sets errno if it fails. */
bool namespaces_change_root(void);
