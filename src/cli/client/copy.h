/* Copies between this machine and a sandbox, as `cp -r` does. The local path may be "-". */
#pragma once

#include "cli/client/remote_sandbox.h"

struct copy_counts {
    json_int_t files, folders, symlinks, bytes;
    json_int_t skipped; /* devices, pipes and sockets */
};

/* The path in the sandbox is absolute. */
int copy_in(const struct remote_sandbox *sandbox, const char *source, const char *destination,
            struct copy_counts *counts, struct error *err);
int copy_out(const struct remote_sandbox *sandbox, const char *source, const char *destination,
             struct copy_counts *counts, struct error *err);
