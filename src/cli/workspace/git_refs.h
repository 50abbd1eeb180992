/* The branches and tags of the workspace's repository, read without git. */
#pragma once

#include "cli/workspace/changes.h"

/* Both give an object from each name to its object's id. HEAD is among them only while it is detached. */
json_t *git_refs_outside(int root_fd);
/* Needs the changes beneath .git fetched. */
json_t *git_refs_inside(int root_fd, const struct changes *changes);

/* Adds the file's bytes, if it is a plain file that no symlink leads to. */
bool git_read_file(int root_fd, const char *path, struct buffer *out);
