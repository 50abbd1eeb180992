/* Carries one move out, from wherever it stands: see moves.h. */
#pragma once

#include "cluster/choice.h"

struct errand_of_move {
    const char *id;
    struct node *node;     /* optional: the one that is to give it up, or that has a fenced copy */
    const char *isolation; /* or "" if it is not known */
    const char *ticket;    /* of the fenced copy, or NULL */
    bool is_departing, has_memory;
    const char *reason; /* why it is parked */
};

/* Fails also if no node took it, and it has gone back. -EEXIST if another gateway has gone on with it. */
int move_carry_out(struct kube *kube, const struct errand_of_move *errand, struct error *err);
/* For a Settled one that still names a parcel. */
int move_delete_parcel(struct kube *kube, const struct errand_of_move *errand, struct error *err);
int move_abandon_parcel(struct kube *kube, const struct errand_of_move *errand, struct error *err);
/* Those that could take it, the best first. `from` may be NULL. If there is none, `err` says why. */
struct choice move_targets(const struct node *from, const char *isolation, bool has_memory,
                           struct error *err);
