#pragma once

#include "cli/client/remote_process.h"

/* Prints what the process writes until it ends: byte for byte, or as one JSON object for each event. */
int output_show(struct remote_process *process, bool json, struct error *err);
