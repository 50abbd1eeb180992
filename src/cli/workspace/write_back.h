#pragma once

#include "cli/workspace/verdict.h"

/*
 * Carries out the verdicts, and notes in the record what the folder then holds. Every file is first written
 * beside its place, so a full disk changes nothing, and is then renamed into it.
 */
int write_back(const struct application *application, struct error *err);
