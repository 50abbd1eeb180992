/*
 * How far each receiver has been sent each team's events. They are in the trail's file, so that a power loss
 * cannot leave one ahead of its chain. Call these from the work of trail_transact().
 */
#pragma once

#include "store/trail.h"

/* A receiver that is new starts where the chains end now. */
int bookmarks_introduce(const char *receiver, struct error *err);
/* 0 if there is none. */
int bookmark_read(const char *receiver, const char *team, int64_t *ret_seq, struct error *err);
int bookmark_write(const char *receiver, const char *team, int64_t seq, struct error *err);
/* For each team with events beyond its bookmark: the name and a NUL, the bookmark, and the chain's end. */
int bookmarks_list_behind(const char *receiver, struct buffer *out, struct error *err);
