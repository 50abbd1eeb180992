/* How to run a coding agent, as data: profiles.json, and the user's own files. docs/agents.md has the fields.
 */
#pragma once

#include "base/json.h"

/* An array of names: the shipped ones, and then the user's. */
json_t *profile_names(void);
bool profile_is_shipped(const char *name);
bool profile_exists(const char *name);
/* The shipped profile with the user's file laid over it. Each field has been checked for its type. */
int profile_load(const char *name, json_t **ret, struct error *err);
