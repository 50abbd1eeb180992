/* A layer that is to lie over a template: first planned in memory, and then made to be so. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <sys/types.h>

struct layer {
    int tree; /* the template's top, borrowed */
    struct layer_entry {
        char *path;
        mode_t mode; /* with its type */
        uid_t uid;
        gid_t gid;
        struct buffer content; /* or a symlink's target */
    } * entries;               /* each after its folder */
    size_t count;
};

void layer_free(struct layer *layer);
/* A folder at the top, whatever the template has there: nothing must be mounted through a symlink. */
void layer_add_mount_point(struct layer *layer, const char *name);
/* A file or symlink of root's, at the top. */
void layer_add_at_top(struct layer *layer, const char *name, mode_t mode, struct cursor content);
/* The same, where that path leads in the template. Returns false, having added nothing, if there is no such
 * place or an earlier entry has it. */
bool layer_add(struct layer *layer, const char *path, mode_t mode, struct cursor content);
/* The same for a file that stands for the template's, and so has its owner and mode if there is one. */
bool layer_add_version(struct layer *layer, const char *path, struct cursor content);

/* Sandboxes may have the folder mounted, so only a difference is written. That sets `*changed`. */
int layer_write(const struct layer *layer, const char *folder, bool *changed, struct error *err);
