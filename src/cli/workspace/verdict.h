/* What `apply` may do with each change. All of it is judged before anything is written. */
#pragma once

#include "cli/workspace/host_file.h"

struct verdict {
    enum {
        VERDICT_NOTHING, /* it was not chosen, or the folder has it already */
        VERDICT_WRITE,
        VERDICT_LEAVE_OUT, /* it is never applied, and the rest goes on */
        VERDICT_STOP,
    } kind;
    const char *reason; /* for the last two */
    bool force_helps;
    struct host_file file; /* as it was found */
};

struct application {
    struct workspace *record;
    int root_fd;
    struct changes *changes; /* the chosen ones are fetched: the old side too, for a copy */
    bool overwrites;
    struct verdict *verdicts; /* one for each change */
};

int verdicts_reach(struct application *application, struct error *err);

/* Whether what is at the path is no longer what the sandbox began with, nor what `apply` left there. */
bool was_changed_outside(const struct workspace *record, const struct change *change,
                         const struct host_file *file);
