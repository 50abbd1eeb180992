/* The start and the end of an output of any length. */
#pragma once

#include "base/json.h"

struct excerpt {
    struct buffer start, end;
    uint64_t size; /* of the whole */
    bool has_gap;  /* nothing more belongs to the start */
};

void excerpt_free(struct excerpt *excerpt);
void excerpt_add(struct excerpt *excerpt, struct cursor bytes, size_t limit);
/* Counts bytes that were not seen. */
void excerpt_skip(struct excerpt *excerpt, uint64_t size);
/* Gives the kept bytes, which it still owns, and describes them as the field "output". */
struct cursor excerpt_finish(struct excerpt *excerpt, size_t limit, json_t *data);
