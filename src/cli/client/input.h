#pragma once

#include "cli/client/remote_process.h"

/* Passes standard input, and then its end, to the process. It is no error if the process stops reading. */
int input_forward(const struct remote_process *process, bool to_pty, struct error *err);
