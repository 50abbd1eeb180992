/* The end of a session, by its client or for want of one. */
#pragma once

#include "api/mcp/job.h"

/* Stops its jobs, and deletes the sandboxes and snapshots that it made, and itself. */
int session_discard(const struct caller *caller, struct error *err);
/* Stops its jobs and pauses the sandboxes that it made. Adds their ids to the array. */
int session_suspend(const struct caller *caller, json_t *paused, struct error *err);
