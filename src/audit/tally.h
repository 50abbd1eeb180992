/* Counts of what has been recorded since api started, for each team. Every label is a word of our own. */
#pragma once

#include "audit/record.h"
#include "base/isolation.h"
#include "base/list.h"

#define LATENCY_BOUNDS 12
#define RUN_KINDS 3
#define DECISION_KINDS 4

enum run_outcome {
    RUN_OK,
    RUN_FAILED,  /* by the guest's report */
    RUN_UNKNOWN, /* its end was not seen */
    RUN_OUTCOMES
};

extern const int64_t latency_bounds_ms[LATENCY_BOUNDS];
extern const char *const run_kinds[RUN_KINDS], *const run_outcomes[RUN_OUTCOMES];
extern const char *const decision_kinds[DECISION_KINDS];

struct latencies {
    uint64_t within[LATENCY_BOUNDS]; /* each counts those of the bounds below it too */
    uint64_t count;
    int64_t sum_ms;
};

/* Never freed. */
struct tally {
    struct list link;
    char *team;
    json_t *events; /* {TYPE: count} */
    struct latencies creates[ISOLATION_COUNT];
    uint64_t failed_creates;
    uint64_t runs_started[RUN_KINDS], runs_ended[RUN_KINDS][RUN_OUTCOMES];
    uint64_t decisions[DECISION_KINDS];
};

struct tally *tally_of(const char *team);
/* For each event that goes into the trail. */
void tally_event(const struct audit_event *event);
/* For each that is recorded within a rate, be it kept or not. */
void tally_occurrences(const struct audit_event *event, int64_t count);
