/* For survey.c: reading snapshots' files against their template, through an aide. */
#pragma once

#include "sandbox/aide.h"
#include "sandbox/snapshots.h"

#define SURVEY_TREES_MAX (ATTACHMENTS_MAX - 2) /* beside the template, and a workshop's programs */

/* They must be of one template and tier. */
int survey_trees_mount(struct aide *aide, const struct snapshot *const *files, size_t count,
                       struct error *err);
/* Lists in an event's data what differs in the one with that number, and in its copy-on-write host folders.
 */
int survey_trees_read(const struct aide *aide, size_t number, const struct snapshot *files, json_t *data,
                      struct error *err);
