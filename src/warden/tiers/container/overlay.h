/*
 * A container's root filesystem: its layer over the template. Both are seen through idmapped mounts, so
 * neither holds shifted uids and any range can use them.
 */
#pragma once

#include "warden/tier.h"

int overlay_prepare(struct error *err);
/* Makes the layer, or readies it for another run. It has no quota afterwards. */
int overlay_ready_layer(const struct site *site, const struct launch *launch, struct error *err);
/* Returns the detached mount. */
int overlay_mount(const struct launch *launch, int user_namespace_fd, uid_t first_uid, struct error *err);
/* Lets go of the helper mounts. That waits for the kernel, so it is left until the sandbox has been handed
 * over. */
void overlay_tidy(void);
