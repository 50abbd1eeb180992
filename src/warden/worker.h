#pragma once

#include "warden/site.h"

#include <signal.h>

/* How a worker tells the supervisor that api is ready. */
#define SIGNAL_API_READY SIGUSR1

/* A root process that answers api's requests on one lane, one at a time, until api is gone. */
__attribute__((noreturn)) void worker_run(const struct site *site, enum warden_lane lane, int lane_fd,
                                          const struct api_handover *abilities);
