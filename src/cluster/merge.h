/* What all merged replies have in common. */
#pragma once

#include "cluster/call.h"

/*
 * Asks all nodes on the client's behalf: its own question, unless `ask` is given. Returns 1 if there is
 * something to merge. Otherwise it has replied with a node's refusal, or it fails.
 */
int merge_gather(struct call *call, node_asker *ask, const void *argument, struct gathering *ret,
                 struct error *err);
/* Adds the header that names those without an answer. */
void merge_note_partial(struct call *call, const struct gathering *gathering);
/* Asks the call's question of one node with another target. */
void ask_with_target(const struct call *call, struct node *node, const char *target, struct answer *ret);
/* Adds the call's path and query without those parameters, a list that ends with NULL. The result ends with ?
 * or &. */
void target_without(const struct call *call, const char *const *names, struct buffer *out);
