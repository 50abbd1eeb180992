/* Whether two overlays with layers in common show the same thing. */
#pragma once

#include "tree/walk.h"

bool are_one_file(const struct stat *a, const struct stat *b);
/* For the entries at which the walks stand. What cannot be read differs. */
bool have_same_bytes(const struct walk *before, const struct walk *after);
bool have_same_target(const struct walk *before, const struct walk *after);
