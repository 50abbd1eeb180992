/* What /proc says of the server's processes and of those in its sandboxes. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

struct cpu_use {
    double server_ms;
    double sandboxes_ms;
    size_t sandbox_processes;
};

/* Sums over the supervisor and its living descendants. */
int cpu_use_read(pid_t supervisor, struct cpu_use *ret, struct error *err);
/* The most that `api` has had resident since it started, in bytes. */
int api_peak_memory(pid_t supervisor, uint64_t *ret, struct error *err);
