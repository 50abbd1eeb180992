/* The fleet's nodes, as Kubernetes lists them and as each has last described itself. */
#pragma once

#include "base/fiber.h"
#include "base/ip.h"
#include "fleet/ids.h"
#include "kube/client.h"

/* Never freed, since calls keep pointers across waits. */
struct node {
    struct list link;
    char name[NODE_NAME_SIZE];
    char mark[NODE_MARK_LENGTH + 1];

    char pod[NODE_NAME_SIZE]; /* or "" */
    bool is_registered;       /* Kubernetes has a Node of that name */
    bool is_ready;
    uint16_t port; /* 0 while it has no address */
    struct ip ip;
    int64_t draining_since_ms; /* since 1970. 0 unless it is cordoned */
    int64_t pod_went_at_ms;

    int64_t heard_at_ms; /* a handshake counts, since a status may wait behind a crowd of them */
    bool is_polled;
    bool answers;
    bool is_lost;              /* it has not answered for so long that lists no longer wait for it */
    struct error trouble;      /* unless it answers */
    json_t *status, *holdings; /* see api/node/status.c. May be NULL */
    int64_t asked_at_ms;       /* for that status */
    int64_t newest;            /* of the records that it has */
    int64_t placed;            /* creates since that status */

    struct list idle_links, busy_links;

    bool is_swept; /* these four are drain.c's */
    bool is_drained;
    json_t *staying;
    size_t moving;
};

extern struct list nodes;

void members_watch(struct kube *kube);
/* Whether both lists have been read, and every node has been asked once. */
bool members_are_known(void);

struct node *node_by_name(const char *name);
/* The one that has made that id, or NULL. */
struct node *node_by_mark(const char *id);
/* It runs hutch, or did a moment ago, so a list without it is partial. */
bool node_is_expected(const struct node *node);
bool node_is_ready(const struct node *node);
/* New work may go there. */
bool node_is_open(const struct node *node);
bool node_has_tier(const struct node *node, const char *isolation);
