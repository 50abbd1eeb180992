/* Looks into a hostile tree. Paths are relative to its top, and nothing leads out of it. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <fts.h>
#include <sys/stat.h>

#define VIEW_FILE_SIZE_MAX (16 * MIB)

/* Returns a descriptor for the top. */
int view_open(const char *folder, struct error *err);
/* These two follow no symlink at all. With O_PATH, the last name may be one. */
int view_open_exactly(int top, const char *path, int flags);
int view_stat(int top, const char *path, struct stat *ret);

/* Where the path leads if the top is the root, as a string to free(). Its end need not exist. NULL if it
 * leads in a circle, too far, or through a file. */
char *view_resolve(int top, const char *path, bool follow_last);
/* These two resolve the path first. */
bool view_has_folder(int top, const char *path);
/* Adds nothing and returns false unless it is a regular file of at most VIEW_FILE_SIZE_MAX. */
bool view_read(int top, const char *path, struct buffer *out);

/* Goes through a folder in the order of names, and follows no symlink below it. */
struct view_walk {
    FTS *fts;
    char *top;
};

int view_walk_start(struct view_walk *walk, const char *folder, struct error *err);
/* A folder comes before its content, and as FTS_DP after it. The top is left out. NULL at the end. */
FTSENT *view_walk_next(struct view_walk *walk, const char **ret_path);
void view_walk_end(struct view_walk *walk);
