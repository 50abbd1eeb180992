/* Runs this very program, on the host or in a sandbox. */
#pragma once

#include "sandbox.h"

/* Brings its libraries and its loader too, so that it runs the same code whatever the template has. */
int self_install(const struct sandbox *sandbox, struct error *err);
/* On the host if `sandbox` is NULL. `arguments` ends with NULL. Fails unless it exits with 0. */
int self_run(const struct sandbox *sandbox, const char *const *arguments, struct buffer *stdout_text,
             struct error *err);
