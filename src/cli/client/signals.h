/* SIGINT, SIGTERM, SIGHUP and SIGWINCH as events for a fiber. */
#pragma once

#include <stdbool.h>

/* From now on they are queued. Three quick requests to end are obeyed at once, since something must be stuck.
 */
void signals_catch(void);
/* Returns the next one, or the error of the wait. */
int signals_wait(void);
/* The last one that was not SIGWINCH, or 0. */
int signals_last_ending(void);
/*
 * A task that cancels that fiber shortly after a request to end. A start may be held for minutes, until
 * somebody approves it. One that is merely on its way gets the signal.
 */
void signals_abandon_start(void *starter);

/* For work that never waits, and must tidy up: requests to end take effect only at the release. */
void signals_hold(void);
bool signals_have_come(void);
void signals_release(void);
