/* Sends one receiver the trail, from its bookmarks on. Nothing waits in memory, so it may be away for long.
 */
#pragma once

#include "base/export_config.h"
#include "base/thread.h"

struct feed {
    const struct receiver *receiver; /* NULL: it is off */
    const char *server;
    struct thread *encoder;
    struct task task;

    int64_t pause_ms;       /* after the last failure. 0 while all is well */
    uint64_t retry_after_s; /* as the last reply asked */
    struct error trouble;   /* the last that was logged */
    uint32_t place;         /* in the settings */
    uint64_t sent, failures, dropped;
};

/* For task_start(). */
void feed_run(void *feed);
bool feed_wants_team(const struct feed *feed, const char *team);
