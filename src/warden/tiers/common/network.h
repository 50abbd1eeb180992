/* A container's network: only loopback, on which all TCP and DNS for other hosts is handed to egress. */
#pragma once

#include "base/error.h"
#include "wire/capture.h"

#include <sys/types.h>

/* Once in each worker. */
int network_prepare(struct error *err);
/* Makes new sockets in the namespace of that process, and steers its traffic to them. */
int network_capture(int pidfd, struct capture *ret, struct error *err);
/* As capture_add_routes(), from outside, for a container that is being restored. */
int network_configure_for(pid_t pid, struct error *err);
