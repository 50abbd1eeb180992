#pragma once

#include "sandbox/sandbox.h"

#define SEARCH_SIZE_MAX 400
#define SEARCH_WORDS_MAX 8

/*
 * Each word must be part of its id, its template or a KEY=VALUE of its metadata, in any case. "tier:",
 * "state:" and "from:" ask for exactly that tier, state, and snapshot or forked sandbox.
 */
bool sandbox_matches_search(const struct sandbox *sandbox, const char *words);
