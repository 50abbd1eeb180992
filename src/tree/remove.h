/* Removal at any depth. It follows no symlink, and refunds what goes. Both return 0 or -errno. */
#pragma once

#include "tree/budget.h"

#include <sys/stat.h>

int tree_empty(int dir_fd, const char *folder, struct budget *budget);
int tree_remove(int dir_fd, const char *name, const struct stat *st, struct budget *budget);
