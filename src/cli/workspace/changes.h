/* What a sandbox has changed in its workspace. The sandbox chose the names, the modes and the bytes. */
#pragma once

#include "cli/workspace/record.h"

/* What is at a path. */
struct version {
    mode_t mode;         /* with the type. 0: nothing */
    struct cursor bytes; /* once fetched: a file's content or a symlink's text */
};

struct change {
    char *path; /* from the workspace, and made of plain names */
    struct version before, after;
    bool content_differs;
    bool is_chosen;
};

/* Sorted, with a folder's contents right after it. */
struct changes {
    const struct remote_sandbox *sandbox;
    const char *baseline;
    struct change *items;
    size_t count;
    bool is_truncated;
    bool lacks_folder;
    struct spool *spools; /* they hold the bytes */
};

#define _auto_changes_ _auto_(changes_free)

/* Borrows `baseline`, which is as in the record. What git could not tell apart, such as owners, is left out.
 */
int changes_list(const struct remote_sandbox *sandbox, const char *baseline, struct changes *ret,
                 struct error *err);
void changes_free(struct changes *changes);
/* For a list that was cut short. `is_truncated` then tells of this part. */
int changes_add_beneath(struct changes *changes, const char *folder, struct error *err);
/* Adds paths, which are keys as JSON has them, that may differ though the server did not list them. */
void changes_add_unlisted(struct changes *changes, json_t *paths);

struct change *changes_find(const struct changes *changes, const char *path);
/* Chooses those that are not git's own and lie at or beneath `path`, or all for "". Returns how many. */
size_t changes_choose(struct changes *changes, const char *path);
/* Whether a branch or tag of the workspace's repository has changed. */
bool changes_move_refs(const struct changes *changes);

/* Of the chosen ones. A folder is named only if nothing in it is. Lines beyond `most` are only counted. */
void changes_format(const struct changes *changes, size_t most, struct buffer *out);
json_t *changes_describe(const struct changes *changes);

/* The mode that git would record: it knows of no permission but the owner's to execute. */
mode_t git_mode_of(mode_t mode);
