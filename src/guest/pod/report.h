/* What the host cannot see or do in a pod, and asks of its agent. */
#pragma once

#include "guest/call.h"

extern const struct operation report_operation;

uint64_t report_memory_kills(void);
