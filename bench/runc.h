/* runc with the spec that `runc spec` writes. Containers are known by number. */
#pragma once

#include "scratch.h"

/* Readies a container whose process is `argv`. */
int runc_prepare(const struct scratch *scratch, unsigned number, const char *const *argv, struct error *err);
/* `option` is one for `runc run`, or NULL. */
int runc_run(const struct scratch *scratch, unsigned number, const char *option, struct error *err);
int runc_exec(const struct scratch *scratch, unsigned number, const char *program, struct error *err);
/* Ends and removes whatever is left of it. */
int runc_delete(const struct scratch *scratch, unsigned number, struct error *err);
