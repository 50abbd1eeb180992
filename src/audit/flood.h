/* Events that a guest or a stranger can cause at will. Beyond a rate they are counted, and not kept. */
#pragma once

#include "audit/record.h"
#include "base/config.h"

void floods_open(const struct audit_config *config);
/* The rate holds for each sandbox and type alone, so that one flood hides nothing else. */
void audit_record_within_rate(struct audit_event event, int64_t weight);
/* Records the counts so far of that sandbox, or with NULL of all. */
void floods_summarise(const char *sandbox);
