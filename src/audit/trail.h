/* Writing the audit trail: a hash chain of events for each team. */
#pragma once

#include "audit/record.h"
#include "base/config.h"

int audit_open(const char *path, const struct audit_config *config, struct error *err);
void audit_close(void);

/* Never waits. */
void audit_record(struct audit_event event);
/* Returns once all that was recorded would outlive this process, or the file has failed. */
void audit_settle(void);

/* For work on the file's thread. */
int trail_append(const char *team, struct cursor draft, struct cursor output, struct error *err);
