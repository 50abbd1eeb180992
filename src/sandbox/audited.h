/* A sandbox's events in the audit trail. Those of hidden sandboxes are left out. */
#pragma once

#include "audit/trail.h"
#include "sandbox/sandbox.h"

/* With the key that made the sandbox, and for a type "sandbox.*" with its template and tier. Takes `data`. */
struct audit_event sandbox_event(const struct sandbox *sandbox, const char *type, const char *actor,
                                 json_t *data);
/* For what the server does by itself. `subject` may be NULL. */
void sandbox_audit(const struct sandbox *sandbox, const char *type, const char *subject);
void sandbox_audit_end(const struct sandbox *sandbox, const char *reason);
/* What it was made with, but nothing that may be secret. */
json_t *sandbox_audit_terms(const struct sandbox *sandbox);
