/* Wildcards as in Go's filepath.Match, which Docker uses, and ** for any number of folders. */
#pragma once

#include "base/cursor.h"

#define PATTERN_DEPTH_MAX 62

enum match {
    MATCH_NEVER,
    MATCH_BENEATH, /* a longer path still may */
    MATCH_WHOLE,
};

bool has_wildcard(struct cursor name);
/* Both are paths as in tree/path.h. A malformed pattern matches nothing. */
enum match match_path(const char *pattern, const char *path);
