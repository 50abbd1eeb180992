/* Writing the audit trail: a hash chain of events for each team. */
#pragma once

#include "audit/record.h"
#include "base/config.h"

int audit_open(const char *path, const char *reserve_path, const struct audit_config *config,
               struct error *err);
void audit_close(void);

/* Never waits. */
void audit_record(struct audit_event event);
/* Notes that such an event is to come, so that the next server knows if it never did. Never waits. */
void audit_owe(struct audit_event event);
/* Returns once all that was recorded would outlive this process, or the file has failed. */
void audit_settle(void);

/* For each event that an earlier server owed since that time. The event is the visitor's to record. */
typedef void due_visit(struct audit_event event, int64_t since_ms);
int audit_each_due(due_visit *visit, struct error *err);

/* Waits until more is stored than at the last call. `*seen` starts as 0. */
int audit_await_more(uint64_t *seen);

/* For work on the file's thread. */
int trail_append(const char *team, struct cursor draft, struct cursor output, struct error *err);
