/* A container's filesystems: its layer over the template, and what is attached. All show its own range of
 * uids. */
#pragma once

#include "warden/tier.h"

/* Mounts that are attached nowhere yet. */
struct rootfs {
    int root_fd;
    int attached_fds[ATTACHMENTS_MAX];
    size_t attached_count;
};

#define ROOTFS_NONE ((struct rootfs){.root_fd = -1})

/* Once in each worker. */
int overlay_prepare(struct error *err);
/* Makes the layer too, if it is new, and sets its quota. `tier_layer` may name TEMPLATE.NAME, a further
 * layer. */
int rootfs_make(const struct site *site, const struct launch *launch, const char *tier_layer,
                int user_namespace_fd, uid_t first_uid, struct rootfs *ret, struct error *err);
void rootfs_close(struct rootfs *rootfs);
/* Takes away the mounts that the overlay was made from. It waits for the kernel, so it comes after the
 * answer. */
void overlay_tidy(void);
