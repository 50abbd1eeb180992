/* Follows all objects of a resource: a list, then a watch, and a new list when that has fallen behind. */
#pragma once

#include "base/fiber.h"
#include "kube/client.h"

struct kube_watch {
    struct kube *kube;
    const char *path;
    const char *labels; /* optional: a selector */
    /* Both may wait. An object may come again unchanged. */
    void (*changed)(struct kube_watch *watch, json_t *object, bool is_deleted);
    /* After a list of that revision: what is not a key of `names` has been deleted. */
    void (*listed)(struct kube_watch *watch, json_t *names, int64_t revision);

    int64_t revision; /* all up to it has been passed on */
    bool has_listed;
    bool must_list;
    struct error trouble; /* its code is 0 while the watch is open */
    struct waiters progressed, hurried;
};

/* It runs for ever, and keeps trying while the server is away. */
void kube_watch_start(struct kube_watch *watch);
/* For one who has just seen the server answer: returns once there has been progress, or as a wait fails. */
int kube_watch_await(struct kube_watch *watch);
