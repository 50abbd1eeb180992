/* A container's range of uids. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* For moments: what the worker then makes belongs to that uid. It keeps its capabilities. 0 ends it. */
void act_as(uid_t uid);
/* Maps the range into the new user namespace of that process, and returns a descriptor of the namespace. */
int user_namespace_map(pid_t pid, uid_t first_uid, struct error *err);
/* One with no process, for idmapped mounts. */
int user_namespace_for_range(uid_t first_uid, struct error *err);
/* The same with any maps, as the kernel reads them. */
int user_namespace_with_maps(const char *uids, const char *gids, struct error *err);
