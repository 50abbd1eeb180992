/* Sends audit events to the receivers that the settings name: see docs/monitoring.md. */
#pragma once

#include "base/config.h"

struct export_standing {
    const char *receiver; /* NULL: there is none in this place */
    bool is_failing;
    uint64_t sent, failures, dropped; /* since api started */
    uint64_t backlog;                 /* events beyond its bookmarks */
    int64_t lag_ms;                   /* the age of the oldest of those */
};

/* Before any event is recorded, since a new receiver gets none from before this. */
int exports_open(const struct config *config, struct error *err);
/* Once egress is there. */
void exports_start(void);
/* It waits for no receiver. */
void exports_close(void);

int exports_measure(struct export_standing ret[RECEIVERS_MAX], struct error *err);
