/* SIGINT, SIGTERM, SIGHUP and SIGWINCH as events for a fiber. */
#pragma once

/* From now on they are queued. Three quick requests to end are obeyed at once, since something must be stuck.
 */
void signals_catch(void);
/* Returns the next one, or the error of the wait. */
int signals_wait(void);
/* The last one that was not SIGWINCH, or 0. */
int signals_last_ending(void);
