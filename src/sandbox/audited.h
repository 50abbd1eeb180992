/* A sandbox's events in the audit trail. Those of hidden sandboxes are left out. */
#pragma once

#include "audit/trail.h"
#include "sandbox/sandbox.h"

/* The fields "template" and "tier". */
json_t *audit_describe_origin(const struct sandbox_template *from, enum isolation isolation);
/* With the key that made the sandbox, and for a type "sandbox.*" with its template and tier. Takes `data`. */
struct audit_event sandbox_event(const struct sandbox *sandbox, const char *type, const char *actor,
                                 json_t *data);
/* For what the server does by itself. `subject` may be NULL. */
void sandbox_audit(const struct sandbox *sandbox, const char *type, const char *subject);
/* For sandbox_destroy(). */
void sandbox_audit_end(const struct sandbox *sandbox, const char *reason);
/* Adds how a command ended to the data of its last event. */
void audit_describe_exit(const struct command_exit *exit, json_t *data);
/* What it was made with, but nothing that may be secret. */
json_t *sandbox_audit_terms(const struct sandbox *sandbox);
