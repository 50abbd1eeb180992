/* Files in a sandbox by which a copy of it, or an earlier state, is known. */
#pragma once

#include "sandbox.h"

/* Writes that many files of 1 MB. */
int contents_fill(const struct sandbox *sandbox, size_t megabytes, struct error *err);
/* Writes the number to a small file. */
int contents_mark(const struct sandbox *sandbox, size_t mark, struct error *err);
int contents_check(const struct sandbox *sandbox, size_t megabytes, size_t mark, struct error *err);
