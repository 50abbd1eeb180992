/* What this host can do. The checks change nothing. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

enum finding_grade {
    FINDING_OK,
    FINDING_NOTE,
    FINDING_PROBLEM
};

struct finding {
    const char *subject;
    enum finding_grade grade; /* a problem keeps the server from starting */
    char text[ERROR_MESSAGE_SIZE];
};

#define FINDINGS_MAX 16

size_t host_check(const char *state_dir, struct finding ret[FINDINGS_MAX]);

#define HOST_FIXES "packages, modules, criu, gvisor or microvm"

/* -EINVAL unless `what` is one of HOST_FIXES. */
int host_fix(const char *what, const char *state_dir, struct error *err);
