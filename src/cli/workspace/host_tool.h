/* A program of this machine, run to its end with none of the caller's variables. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct host_tool {
    const char *const *words;     /* ends with NULL */
    const char *const *variables; /* the same; optional */
    const char *folder;           /* optional */
    int fds[5];                   /* what it gets as descriptors 0 to 4. 0: none. 2 is ours to set */
    int highest_success;
};

/* A failure carries what it printed on standard error. */
int host_tool_run(const struct host_tool *tool, struct error *err);
