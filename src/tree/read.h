/* Makes entries of what is on disk. Sockets and devices are left out. */
#pragma once

#include "tree/entry.h"
#include "tree/walk.h"

struct tree_reader {
    struct entry_sink *sink;
    bool gives_all_to_root;
    void *linked; /* the files whose other names may still come */
    size_t linked_size;
};

/* A later file is no longer given as a link to an earlier one. The reader can be used again. */
void tree_reader_free(struct tree_reader *reader);

bool tree_can_carry(const struct stat *st);
/* Gives `name` as `path`. A folder comes without what it holds. */
int tree_read_one(struct tree_reader *reader, int dir_fd, const char *name, const struct stat *st,
                  const char *path, struct error *err);
/* Gives all that the folder holds, in the order of the names, as if it were the root. */
int tree_read_folder(struct tree_reader *reader, int dir_fd, const char *folder, struct error *err);

/* walk_next() and walk_enter() for a walk that may miss nothing, and keeps to path_check(). */
int tree_next(struct walk *walk, struct error *err);
int tree_enter(struct walk *walk, struct error *err);
