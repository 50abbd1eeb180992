/* Empties cordoned nodes. What cannot leave is parked, and resumes when its node is uncordoned. */
#pragma once

#include "kube/client.h"

void drains_start(struct kube *kube);
