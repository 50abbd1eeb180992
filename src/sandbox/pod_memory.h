/* A node's pod may have less memory than its host. Past that limit the kernel ends all its sandboxes. */
#pragma once

#include "sandbox/admission.h"

/* Finds the cgroup around the sandboxes with the lowest limit, if any has one. Before it is confined. */
void pod_memory_open(const struct config *config);
/* Lowers both figures to what that cgroup leaves. */
void pod_memory_bound(struct host_memory *memory);
