/* Commands that no client listens to any more. Each is awaited, so that the audit trail gets its true end. */
#pragma once

#include "audit/excerpt.h"
#include "sandbox/audited.h"

/*
 * Records `end`, whose due is the command's run, once the command has ended or is lost. Takes its data, and
 * what has been heard so far.
 */
void unheard_await(struct sandbox *sandbox, struct audit_event end, int64_t since_ms, struct excerpt *heard);
/* Whether events of that type are such ends. */
bool unheard_can_await(const char *type);
