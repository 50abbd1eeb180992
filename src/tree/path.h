/*
 * Paths within a tree: "" is its root, and any other is like "/a/b". A real path also passes no symlink, so
 * the kernel cannot leave the tree by it, as long as nobody else changes that tree.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define TREE_DEPTH_MAX 256

/* Adds any text to a path. ".." takes a name away, and stops at the root. */
void path_add(struct buffer *path, const char *text);
/* Cuts the last name off. */
void path_go_up(struct buffer *path);
/* Refuses a path that is too deep, or too long for the kernel. */
int path_check(const char *path, struct error *err);
/* Gives the real path, following every symlink as if `root_fd` were "/". What is missing stays as written. */
int path_resolve(int root_fd, const char *path, struct buffer *ret, struct error *err);
/* The same, but a symlink at the end is not followed. */
int path_resolve_parent(int root_fd, const char *path, struct buffer *ret, struct error *err);

/* For openat() and its like, with the root's descriptor. */
static inline const char *path_at_root(const char *path)
{
    return *path ? path + 1 : ".";
}

static inline const char *path_name(const char *path)
{
    return *path ? strrchr(path, '/') + 1 : path;
}
