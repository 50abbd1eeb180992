/*
 * How far a client has read each node's audit trail. It travels as a header, and so cannot list a thousand
 * nodes. In a large fleet one time, the floor, stands for every node whose trail it divides into what has
 * been read and what has not. That trusts a node's clock not to step back, but not the clocks to agree.
 *
 * A moment is a time that grows in the direction of reading.
 */
#pragma once

#include "base/buffer.h"
#include "fleet/ids.h"

#define MOMENT_MAX 253402300799999 /* the end of the year 9999 */
/* Up to this many places stay as they are. */
#define PLACES_KEPT 48

struct trail_place {
    char mark[NODE_MARK_LENGTH + 1];
    int64_t seq;  /* to read after or before. If 0, `from` alone says where */
    int64_t from; /* all that has been read lies before this moment */

    /* Known only of a node that has just answered. */
    bool is_fresh;
    bool is_pinned; /* the page has ended at this node, so the next must go on from its very number */
    int64_t until;  /* nothing that is unread lies before this moment */
};

/* A zeroed one is the start, for reading forwards. */
struct trail_position {
    bool is_backwards;
    int64_t floor; /* the `from` of every node without a place */
    struct trail_place *places;
    size_t count;
};

#define _auto_position_ _auto_(position_free)

void position_free(struct trail_position *position);
/* A time as a moment, or a moment as a time. */
int64_t position_turn(const struct trail_position *position, int64_t ms);

struct trail_place position_get(const struct trail_position *position, const char *mark);
/* Adds it if it has none. Good until the next call. */
struct trail_place *position_place(struct trail_position *position, const char *mark);
/* Moves the floor to where it spares the most places, and forgets nodes that are no longer `is_known`. Every
 * node that was asked must have a place. */
void position_fold(struct trail_position *position, bool (*is_known)(const char *mark));

/* Set `is_backwards` first. */
bool position_parse(struct cursor text, struct trail_position *position);
void position_format(const struct trail_position *position, struct buffer *out);
