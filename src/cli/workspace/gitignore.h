/* What git would ignore, for a walk down a folder. Paths are absolute and pass no symlink. */
#pragma once

#include <stdbool.h>

/* The rules of one folder, on top of those of the folders above it. */
struct gitignore;

/* With the rules that reach the folder from the repository around it. */
struct gitignore *gitignore_begin(const char *folder);
void gitignore_free(struct gitignore **rules);

void gitignore_enter(struct gitignore **rules, const char *folder);
void gitignore_leave(struct gitignore **rules);
/* `path` is in the folder that was entered last. What git tracks is never left out, nor is .git. */
bool gitignore_leaves_out(const struct gitignore *rules, const char *path, bool is_folder);
