/*
 * A Move in Kubernetes says where a sandbox is that has left the node which made it. Each step replaces the
 * very version that its gateway has read, and a copy runs only once a Move has Landed with its ticket. So
 * any gateway can take up any move at any time, and no sandbox runs twice.
 *
 *   Settled -> Shipped -> Claimed -> Landed -> Settled
 *                         (again, for each node that refuses)
 *
 * A Settled one still has its `parcel` until that is deleted. `leftOn` names the nodes that could not be told
 * to discard their copy.
 */
#pragma once

#include "cluster/members.h"

extern struct waiters moves_changed;

void moves_watch(struct kube *kube);
bool moves_are_known(void);
/* By sandbox: its spec, with its `revision` and `seen_at_ms`. It changes whenever the caller waits. */
json_t *moves_all(void);
/* Takes note of a Move that Kubernetes has given. */
void move_note(json_t *move);

/* The node that has it or is sending it, or NULL if that is not in the fleet. */
struct node *move_owner(const char *id);
/* It has left its node, and has not landed. */
bool move_is_under_way(const char *id);
/* It has no Move, or a Settled one. */
bool move_is_at_rest(const char *id);
/* Whether a call would meet a fence. It asks a node that is being drained. */
bool move_has_fenced(const char *id);
bool phase_is(const json_t *spec, const char *phase);
