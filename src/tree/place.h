/* Writes entries into a tree, and never outside it. A folder keeps its time when something is put into it. */
#pragma once

#include "tree/budget.h"
#include "tree/entry.h"

enum place_manner {
    PLACE_REPLACING, /* an entry takes the place of whatever is there, but folders merge */
    PLACE_LAYER,     /* the same, but a deletion leaves an overlay's whiteout */
    PLACE_COPYING,   /* a folder and a file never replace each other, and a link to a folder is one */
};

struct placer {
    struct entry_sink sink;
    enum place_manner manner;
    struct budget budget;
    uid_t uid; /* for folders that no entry describes */
    gid_t gid;
    struct buffer placed; /* the real path of the last entry */

    int root_fd;
    /* Entries mostly come folder by folder, so the last one is kept open. */
    int folder_fd;
    struct buffer folder, real_folder;
    struct timespec folder_mtime;
};

/* Sets all but `manner`, `budget` and the owner. placer_close() may follow whatever happens. */
int placer_open(struct placer *placer, const char *root, struct error *err);
void placer_close(struct placer *placer);

int placer_put(struct placer *placer, const struct tree_entry *entry, struct error *err);
/* With its parents, unless it exists. */
int placer_make_folder(struct placer *placer, const char *path, struct error *err);
