/*
 * What all nodes share: JSON documents by kind and id, each a Record in Kubernetes. Every node applies every
 * change in the same order, its own too, and keeps a copy with which it can start while Kubernetes is away.
 */
#pragma once

#include "kube/client.h"
#include "store/documents.h"

/* `document` is borrowed, and NULL for one that has been deleted. It may wait, but holds up all others. */
typedef int fleet_apply(const char *id, json_t *document, struct error *err);

/* For a node alone, once the store is open. It asks the dialer on that socket for its connections. */
int fleet_open(struct kube *kube, int dialer_fd, struct error *err);
/* Starts a connection to the porter of a sandbox's pod, and returns its descriptor. */
int fleet_dial_pod(uint32_t address, struct error *err);
bool fleet_is_member(void);
/* Applies those that are known at once, and later ones as they come. `kind` is static. Does nothing on a
 * single server. */
void fleet_follow(const char *kind, fleet_apply *apply);
/* The same on a node. A single server applies those of its ledger whose ids start with `prefix`. */
int fleet_load(const char *kind, enum ledger ledger, const char *prefix, fleet_apply *apply,
               struct error *err);
/* Once all kinds are followed. */
void fleet_start(void);

/*
 * Both replace the very version that this node has applied, and return once it has applied the change.
 * -ESTALE if another node came first: its change has then been applied, and the caller may try again. The
 * first takes the reference.
 */
int fleet_put(const char *kind, const char *id, json_t *document, struct error *err);
int fleet_delete(const char *kind, const char *id, struct error *err);

/* On a node one of those two. A single server changes its ledger instead, and then applies that. */
int fleet_commit(const char *kind, enum ledger ledger, const char *id, json_t *document, fleet_apply *apply,
                 struct error *err);

/* Whether this node has ever had them all. */
bool fleet_has_records(void);
/* The revision of the newest change that it has applied. */
int64_t fleet_newest(void);
bool fleet_has_applied(int64_t revision);
/* Waits a moment until it has applied all up to that revision. -EINPROGRESS if it cannot. */
int fleet_catch_up(int64_t revision, struct error *err);
