/* Makes one page, in order of time, of a page from each node. It does no I/O. */
#pragma once

#include "cluster/trail_position.h"

/* What a node has answered. */
struct trail_page {
    const char *mark;
    struct cursor lines;
    int64_t after, before;
    bool has_more;
    int64_t reached_ms; /* with has_more: the time of the last event that it has looked at */
    int64_t clock_ms;   /* its later events will be no older */
};

/* Adds up to `limit` lines, and moves the position past them. Returns whether there are more. */
bool trail_merge(const struct trail_page *pages, size_t count, int64_t limit, struct trail_position *position,
                 struct buffer *out);
/* Takes the first pages of a reading backwards, and notes where to follow from. */
void trail_note_ends(const struct trail_page *pages, size_t count, struct trail_position *ends);
