/* The steps that E2B's SDKs send. */
#pragma once

#include "base/json.h"

/* Refuses what could never be built, with the step's number. */
int e2b_steps_check(const json_t *steps, struct error *err);
