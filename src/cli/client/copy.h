/* Copies between this machine and a sandbox, as `cp -r` does. The local path may be "-". */
#pragma once

#include "cli/client/remote_sandbox.h"

/* Each level holds a descriptor, and some of a fiber's stack. */
#define COPY_DEPTH_MAX 128

struct copy_counts {
    json_int_t files, folders, symlinks, bytes;
    json_int_t skipped; /* devices, pipes and sockets */
};

static inline int copy_check_depth(unsigned depth, struct error *err)
{
    return depth < COPY_DEPTH_MAX
               ? 0
               : error_set(err, -ELOOP,
                           "cannot copy folders that are nested more than %d deep: pack them with tar",
                           COPY_DEPTH_MAX);
}

/* The path in the sandbox is absolute. */
int copy_in(const struct remote_sandbox *sandbox, const char *source, const char *destination,
            struct copy_counts *counts, struct error *err);
int copy_out(const struct remote_sandbox *sandbox, const char *source, const char *destination,
             struct copy_counts *counts, struct error *err);
