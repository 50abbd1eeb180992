/* One Move in Kubernetes, as the gateway that works on it has last read or written it. */
#pragma once

#include "cluster/members.h"

struct move {
    struct kube *kube;
    const char *id;
    int64_t revision; /* 0: there is no Move */
    json_t *spec;
    struct node *prepared; /* optional: the target that has its template */
};

void move_free(struct move *move);
const char *move_field(const struct move *move, const char *name);

/* Not from the watch, which may be behind what a node has reported. It is no error if there is none. */
int move_read(struct move *move, struct error *err);
/* Takes `changes`. -EEXIST if another has written it since. */
int move_swap(struct move *move, json_t *changes, struct error *err);
/* For a Settled one that nothing needs any more. */
int move_forget(struct kube *kube, const char *id, int64_t revision, struct error *err);
