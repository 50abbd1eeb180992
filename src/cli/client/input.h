#pragma once

#include "cli/client/remote_process.h"

struct input_source {
    /* Returns as console_read() does. */
    int (*next)(struct input_source *source, struct cursor *ret, struct error *err);
};

/* Passes standard input, and then its end, to the process. It is no error if the process stops reading. */
int input_forward(const struct remote_process *process, bool to_pty, struct error *err);
/* The same for other bytes. */
int input_feed(const struct remote_process *process, struct input_source *source, struct error *err);
