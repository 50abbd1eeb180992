/* The pod tier, as the rest of api sees it. wire/pod.h has its shape. */
#pragma once

#include "kube/client.h"
#include "sandbox/sandbox.h"

/* --- wishes.c */

#define RUNTIME_CLASS_OPTION "hutch.runtime_class"
#define RESOURCES_OPTION "hutch.resources"

/* For a create in any tier. Refuses what it cannot honour, and for a pod sets `options->pod`. */
int pod_read_wishes(const struct sandbox_template *from, enum isolation isolation,
                    struct sandbox_options *options, struct error *err);
/* Fails for a sandbox of the pod tier. `what` follows "cannot". */
int check_not_pod(const struct sandbox *sandbox, const char *what, struct error *err);

/* --- pods.c. `kube` is NULL on a single server. */

void pods_open(struct kube *kube);
/* Once all sandboxes are in the registry. */
void pods_start(void);
/* An ephemeral server deletes them all. */
void pods_close(void);

/* These three are for whoever holds its turn. What a failed start leaves goes with pod_end(). */
int pod_start(struct sandbox *sandbox, struct error *err);
int pod_adopt(struct sandbox *sandbox, struct error *err);
/* Does nothing in other tiers, as does the next. */
void pod_end(struct sandbox *sandbox);
/* Its state or its deadline has changed. */
void pod_note_change(struct sandbox *sandbox);
/* The guest's report, which lacks the disk. */
void pod_measure(const struct sandbox *sandbox, struct usage *ret);
