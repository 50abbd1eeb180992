#pragma once

#include "cli/client/remote_process.h"

/* Prints what the process writes until it ends: byte for byte, or as one JSON object for each event. */
int output_show(struct remote_process *process, bool json, struct error *err);
/*
 * Prints only the first piece, with `hint` added if that says that there is no such program. Returns as
 * remote_process_read() does.
 */
int output_explain_not_found(struct remote_process *process, const char *hint, struct error *err);
