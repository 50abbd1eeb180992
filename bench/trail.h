/* An audit trail of any length, written with the server's own code. */
#pragma once

#include <stddef.h>

#define FILL_TRAIL_OPTION "--fill-trail"
#define EVENTS_PER_SANDBOX 100
/* So many run at a time, so each one's events lie as far apart in a short trail as in a long one. */
#define SANDBOXES_AT_ONCE 500
#define TRAIL_ID_SIZE 27

const char *trail_sandbox_id(size_t number, char ret[TRAIL_ID_SIZE]);
/* Takes a new file's path and the number of events. Returns an exit status. */
int trail_fill_main(int argc, char **argv);
