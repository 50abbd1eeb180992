/*
 * Walks a tree by name, depth first, one step at a time. It follows no symlink below its start, and holds one
 * descriptor however deep it goes.
 */
#pragma once

#include "base/buffer.h"

#include <sys/stat.h>

struct walk_level;

/* Zeroed means finished. */
struct walk {
    struct buffer path; /* of the entry that the last step gave; it may be too long for the kernel */
    const char *name;   /* the same entry, within folder_fd */
    int folder_fd;
    struct stat st; /* zeroed if the entry could not be looked at; stale after WALK_LEFT */
    struct walk_level *level;
    unsigned depth; /* 1 for the entries of the start folder */
};

enum walk_step {
    WALK_END,
    WALK_FILE,   /* anything but a folder */
    WALK_FOLDER, /* walk_enter() may follow */
    WALK_LEFT,   /* the folder that was entered is finished */
};

/* All return -errno on failure; walk_next() gives -ESTALE if a folder was moved while we were in it. */
int walk_start(struct walk *walk, const char *folder);
/* Its paths go on from what `path` holds already. */
int walk_start_at(struct walk *walk, int dir_fd, const char *folder);
int walk_enter(struct walk *walk);
int walk_next(struct walk *walk);
void walk_free(struct walk *walk);
