#include "tree/remove.h"

#include "tree/walk.h"

#include <fcntl.h>

/* `st` is NULL for a folder, which must be empty. */
static int remove_one(int dir_fd, const char *name, const struct stat *st, struct budget *budget)
{
    if (unlinkat(dir_fd, name, st ? 0 : AT_REMOVEDIR) < 0)
        return -errno;
    budget_refund(budget, st && S_ISREG(st->st_mode) && st->st_nlink == 1 ? (uint64_t)st->st_size : 0);
    return 0;
}

int tree_empty(int dir_fd, const char *folder, struct budget *budget)
{
    _auto_(walk_free) struct walk walk = {0};
    int r = walk_start_at(&walk, dir_fd, folder);

    while (r == 0 && (r = walk_next(&walk)) > WALK_END)
        r = r == WALK_FOLDER
                ? walk_enter(&walk)
                : remove_one(walk.folder_fd, walk.name, r == WALK_FILE ? &walk.st : NULL, budget);
    return r;
}

int tree_remove(int dir_fd, const char *name, const struct stat *st, struct budget *budget)
{
    if (!S_ISDIR(st->st_mode))
        return remove_one(dir_fd, name, st, budget);
    return tree_empty(dir_fd, name, budget) ?: remove_one(dir_fd, name, NULL, budget);
}
