/*
 * What the fleet knows of the trees in its registry. A Record by a tree's fleet id names its parcel, and says
 * when a build or a move last used it. Every change is a compare-and-swap, so a tree that one node is about
 * to use cannot be deleted by another.
 */
#pragma once

#include "base/fiber.h"
#include "base/json.h"

/* For a node, before any other call here. */
void tree_records_open(void);

/* "" if it has none, or one that is being deleted. It lasts until the next wait. */
const char *tree_record_parcel(const char *id);
/* Waits a moment for one, since a move's description may be here before the watch has brought the Record. */
int tree_record_await(const char *id, struct error *err);
/* Counts as a use. Fails if it has no parcel. */
int tree_record_reserve(const char *id, struct error *err);
/* Whether it has a parcel, and another than `lost`. */
bool tree_record_has_other(const char *id, const char *lost);
/* Gives it that parcel unless it has another than `lost` by now, and deletes the one that is left over. */
int tree_record_replace(const char *id, const char *lost, const char *parcel, struct error *err);

/* Tells the fleet that this parcel is gone from the registry, or does not open. */
void tree_record_report_damage(const char *id, const char *parcel);
bool tree_record_is_damaged(const char *id);
/* Gives the ids of those that are, as an object's keys, after the next report or a minute. */
json_t *tree_records_await_damage(void);
/* Whether this node is to push a damaged one anew. Only one may, and only now and then. */
bool tree_record_claim_mending(const char *id);

/*
 * Deletes from the registry what is not among the keys that `list_needed` gives, and has not been used for
 * that long. What has been used in the last minutes stays in any case.
 */
int tree_records_withdraw_unused(json_t *(*list_needed)(void), int64_t unused_ms, struct error *err);
