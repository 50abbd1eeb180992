#pragma once

#include "cli/workspace/record.h"

/* Ends a run: pauses the sandbox unless it is to run on, and says what it has changed and what to do next. */
void workspace_farewell(const struct remote_sandbox *sandbox, const struct workspace *record, bool runs_on,
                        bool json);
