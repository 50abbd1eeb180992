/* Takes up moves that have stalled, and clears away the copies, parcels and Moves that others leave behind.
 */
#pragma once

#include "kube/client.h"

void sweeps_start(struct kube *kube);
