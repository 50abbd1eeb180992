/* A gateway's work on moves: one job at a time for each sandbox, and longer waits after each failure. */
#pragma once

#include "cluster/mover.h"

struct job_kind {
    const char *verb; /* for the log: "cannot VERB sandbox ID" */
    int (*run)(struct kube *kube, const struct errand_of_move *errand, struct error *err);
    int64_t longest_wait_ms;
};

/* The failures of one who starts jobs, by sandbox: {count, reason, retry_at_ms}. */
struct setbacks {
    json_t *by_id;
};

void move_jobs_open(struct kube *kube);
/*
 * Does nothing if the sandbox has a job, or there are enough. `terms` has an id, and may have the errand's
 * isolation, has_memory, ticket, departing and reason. `node` may be NULL.
 */
void move_job_start(const struct job_kind *kind, struct setbacks *setbacks, struct node *node, json_t *terms);
bool move_job_is_running(const char *id);

void setback_note(struct setbacks *setbacks, const struct job_kind *kind, const char *id,
                  const struct error *err);
int64_t setback_count(const struct setbacks *setbacks, const char *id);
bool setback_is_fresh(const struct setbacks *setbacks, const char *id);
