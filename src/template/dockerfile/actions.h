/* From a stage's instructions to what the builder must do. */
#pragma once

#include "template/dockerfile/dockerfile.h"
#include "template/dockerfile/expand.h"
#include "template/dockerfile/instruction.h"

/* As dockerfile_actions(). A trial finds the errors that do not depend on what the stage starts from. */
int actions_of_stage(const struct dockerfile *file, size_t stage, bool is_trial, json_t *settings,
                     json_t **ret, struct error *err);

/* Fills in the action of a COPY or an ADD. */
int action_copy(const struct instruction *in, const struct expander *expander, const char *workdir,
                json_t *action, struct error *err);
/* Adds `path` as a clean absolute one. */
int action_resolve_path(const char *workdir, const char *path, struct buffer *out, struct error *err);
