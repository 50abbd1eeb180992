/* The one model provider that an agent may reach, and its key. */
#pragma once

#include "cli/run_plan.h"

/* Chooses among the profile's providers, has the server keep the key, and adds both to the plan. */
int provider_fill_plan(const char *profile_name, const json_t *profile, const struct endpoint *server,
                       struct run_plan *plan, struct error *err);
