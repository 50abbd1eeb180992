/* Relays a connection's bytes untouched. A pump moves one direction. */
#pragma once

#include "egress/connection.h"

struct pump {
    struct connection *connection; /* NULL until it is started */
    bool is_outward;
    struct task task;
    uint64_t moved;
};

void pump_start_inward(struct pump *pump, struct connection *connection);
/* One that has moved nothing loses nothing. */
void pump_stop(struct pump *pump);
/* Moves the other direction, and returns when both have ended. */
void pump_outward(struct connection *connection, struct pump *inward);
/* Moves up to that much, for as long as it comes briskly and a pipe is to be had. Returns how much, or
 * -errno. */
int64_t pump_splice_inward(struct connection *connection, int64_t most);
