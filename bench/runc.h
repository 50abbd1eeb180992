/* runc, or a runtime with its commands, on the spec that `runc spec` writes. Containers are known by number.
 */
#pragma once

#include "scratch.h"

struct runtime {
    const char *name;
    const char *command[5]; /* the program and its global options, then NULL */
};

extern const struct runtime runtime_runc;

/* Readies a container whose process is `argv`. */
int runc_prepare(const struct scratch *scratch, unsigned number, const char *const *argv, struct error *err);
/* `option` is one for `run`, or NULL. */
int runc_run(const struct runtime *runtime, const struct scratch *scratch, unsigned number,
             const char *option, struct error *err);
int runc_exec(const struct runtime *runtime, const struct scratch *scratch, unsigned number,
              const char *program, struct error *err);
/* Ends and removes whatever is left of it. */
int runc_delete(const struct runtime *runtime, const struct scratch *scratch, unsigned number,
                struct error *err);
