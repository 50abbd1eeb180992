/* A sandbox's log of what was done to it. Entries reach the database in batches, off the hot paths. */
#pragma once

#include "sandbox/sandbox.h"

/* A long message is cut. `action` and `actor` must be static strings. */
_printf_(5, 6) void journal_add(struct sandbox *sandbox, enum log_level level, const char *action,
                                const char *actor, const char *format, ...);
/* Returns once all that was added is stored. */
void journal_flush(void);
