/* Empties cordoned nodes, takes up moves that have stalled, and clears away what moves leave behind. */
#pragma once

#include "kube/client.h"

void drains_start(struct kube *kube);
