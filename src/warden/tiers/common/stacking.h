/* Idmapped mounts, and overlays of them. All return -errno on failure. */
#pragma once

#include <stdint.h>

/* Where the worker mounts what an overlay is made from. */
#define LOWER "/lower" /* short, since the kernel limits the list of layers */
#define LAYER "/overlay/layer"
#define HOST_FOLDER "/overlay/host"
/* An overlay with no upper layer needs two others. */
#define EMPTY "/overlay/empty"
#define ALSO_EMPTY "/overlay/also-empty"

/*
 * A lower folder that is renamed keeps its files under the old name, and would lose them when the host
 * deletes that, as `hutch apply` does. So over a layer that may change the rename fails with EXDEV, and `mv`
 * copies.
 */
enum lower_layers {
    LOWER_FIXED,
    LOWER_MAY_CHANGE
};

/* Returns a mount that is attached nowhere. */
int open_idmapped(const char *folder, const char *name, uint64_t flags, int user_namespace_fd);
int mount_idmapped(const char *folder, const char *name, const char *target, uint64_t flags,
                   int user_namespace_fd);
/*
 * Returns one that is attached nowhere. `writable` is a folder with upper/ and work/, or NULL. The overlay
 * reaches its layers with the rights that this process has now.
 */
int open_overlay(const char *layers, enum lower_layers kind, const char *writable, uint64_t flags);
/* The kernel marks a volatile overlay's folder as unsafe to mount again. A stop has synced it. */
int clear_volatile_mark(int writable_fd);
