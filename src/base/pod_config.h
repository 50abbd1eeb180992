/* The settings of the pod tier. */
#pragma once

#include "base/json.h"

#include <limits.h>

/* In pod.runtime_classes: the cluster's usual runtime, which has no name. */
#define NO_RUNTIME_CLASS "none"

struct pod_config {
    char namespace[PATH_MAX]; /* empty: the tier is off */
    char image[PATH_MAX];
    char pull_secret[PATH_MAX];
    char runtime_classes[PATH_MAX];
    char max_resources[PATH_MAX];
    uint64_t request_share; /* in thousandths */
    uint64_t start_timeout_ms;
};

struct cluster_config;
int pod_config_check(const struct pod_config *config, const struct cluster_config *cluster,
                     struct error *err);

/* Adds the counts of "DOMAIN/NAME=COUNT, ..." to an object. `what` has the list, for the message. */
int pod_resources_parse(const char *list, const char *what, json_t *into, struct error *err);
