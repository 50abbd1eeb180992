/* The patterns of ${NAME#pattern} and its kin: "*", "?" and "\". All return false once *budget is spent. */
#pragma once

#include "base/buffer.h"

bool wildcard_trim_prefix(struct cursor *value, struct cursor pattern, bool longest, size_t *budget);
bool wildcard_trim_suffix(struct cursor *value, struct cursor pattern, bool longest, size_t *budget);
bool wildcard_replace(struct cursor value, struct cursor pattern, struct cursor replacement, bool all,
                      struct buffer *out, size_t *budget);

/* Takes `cost` from the budget, or empties it and returns false. */
static inline bool budget_spend(size_t *budget, size_t cost)
{
    *budget -= MIN_OF(cost, *budget);
    return *budget > 0;
}
