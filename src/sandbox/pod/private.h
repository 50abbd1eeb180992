#pragma once

#include "base/socket.h"
#include "sandbox/pod/pods.h"

/*
 * A sandbox's `options.pod` has its `runtime_class` and `resources`, and from its start on the `node_key` of
 * its link, and its pod's `uid`, `address` and `porter_key`.
 */

/* From pod_start() or pod_adopt() until its keeper has left. */
struct pod {
    struct sandbox *sandbox;
    struct fiber *keeper;
    struct waiters changed;
    struct socket *near_ends[2]; /* by lane: towards the sandbox's channel, and its outlet */
    bool was_reached, is_broken, is_slow;
    struct usage usage;
    int64_t silent_since_ms;
    int64_t leased_until_ms;
    struct error delay; /* why it has not been reached yet */
    struct error fate;  /* its code is 0 while there is hope */
};

extern struct kube *pods_kube;

/* --- resource.c: its Sandbox */

int resource_create(struct pod *pod, const char *image, struct error *err);
int resource_delete(const char *name, struct error *err);
/* Moves the time at which Kubernetes deletes it by itself, if that no longer suits its deadline. */
int resource_renew(struct pod *pod, struct error *err);
/* Adds the name of each that this node has made, and a NUL. */
int resources_list(struct buffer *out, struct error *err);
/* To free(). `kind` is "sandboxes", "pods" or "events", and `rest` follows it. */
char *resource_path(const char *kind, const char *rest);

/* --- manifest.c */

#define SANDBOX_CONTAINER "sandbox"
#define PREPARING_CONTAINER "prepare"

json_t *describe_pod(const struct sandbox *sandbox, const char *image, const char *node_public_key);

/* --- inspect.c */

/* Learns where it is, or sets its `delay` or its `fate`. Fails if Kubernetes does not tell. */
int pod_inspect(struct pod *pod, struct error *err);
/* Puts the kubelet's last warning in the place of its `delay`, if there is one. */
void pod_read_warning(struct pod *pod);

/* --- link.c */

/* Gives the sandbox a fresh channel and outlet, which wait for the next connection. With its turn. */
int link_renew(struct pod *pod, struct error *err);
/* Connects, and carries until that breaks. Fails if nothing was carried. */
int link_run(struct pod *pod, struct error *err);
int link_ask_for_report(struct pod *pod, struct error *err);

/* --- image.c */

/* Gives a reference to the name, by digest, under which kubelets can pull the template. */
int pod_image_get(struct sandbox_template *from, const char *team, json_t **ret, struct error *err);
/* The registry may have lost it. */
void pod_image_forget(struct sandbox_template *from);
