/* One question to many nodes at once. */
#pragma once

#include "cluster/choice.h"
#include "cluster/link.h"

/* A zeroed one is empty. */
struct gathering {
    struct answer *answers; /* in the order of the choice */
    size_t count;
};

#define _auto_gathering_ _auto_(gathering_free)
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define for_each_answer(answer, gathering)                                                                   \
    for (struct answer *answer = (gathering)->answers;                                                       \
         (answer) != (gathering)->answers + (gathering)->count; (answer)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Fills in one node's answer, as node_ask() does. */
typedef void node_asker(struct node *node, const void *argument, struct answer *ret);

/* `whom` may be NULL, for all that are expected. One that is lost is not asked, and has a failure. */
void gather_with(const struct choice *whom, node_asker *ask, const void *argument, int64_t within_ms,
                 struct gathering *ret);
void gather(const struct choice *whom, const struct question *question, int64_t within_ms,
            struct gathering *ret);
void gathering_free(struct gathering *gathering);

json_t *holding_query(const char *team, const char *kind, const char *name);
/* Those that hold the team's snapshot, template, build, volume, receipt or session: see api/node/lookups.c.
 * Takes `query`. The newest comes first. Returns one that could not say, or NULL. */
struct node *gather_holders(const struct choice *whom, json_t *query, struct choice *ret);
/* The first of those, or NULL. */
struct node *find_holder(const char *team, const char *kind, const char *name, struct node **ret_silent);
