/* Walks a tree by name, depth first, one step at a time. It follows no symlink below its start. */
#pragma once

#include "base/buffer.h"

#include <dirent.h>

struct walk_level;

struct walk {
    struct buffer path; /* of the entry that the last step gave */
    struct walk_level *level;
    unsigned depth; /* 1 for the entries of the start folder */
};

enum walk_step {
    WALK_END,
    WALK_FILE,   /* anything but a folder */
    WALK_FOLDER, /* walk_enter() may follow */
    WALK_LEFT,   /* the folder that was entered is finished; the start folder comes last */
};

/* Both return 0 or -errno. */
int walk_start(struct walk *walk, const char *folder);
int walk_enter(struct walk *walk);
enum walk_step walk_next(struct walk *walk);
void walk_free(struct walk *walk);
