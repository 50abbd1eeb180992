#include "tree/walk.h"

#include "base/file.h"
#include "base/memory.h"

#include <fcntl.h>
#include <sys/stat.h>

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

struct walk_level {
    struct walk_level *parent;
    size_t path_size;
    struct stat identity;
    char **names;
    size_t count;
    size_t next;
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Takes the descriptor. */
static int descend(struct walk *walk, int folder_fd)
{
    _auto_close_ int fd = folder_fd;
    _auto_(folder_close) DIR *folder = fd < 0 ? NULL : folder_open(fd, ".");
    struct walk_level level = {.parent = walk->level, .path_size = walk->path.size};
    size_t capacity = 0;

    if (!folder || fstat(fd, &level.identity) < 0)
        return -errno;
    for (struct dirent *entry; (errno = 0, entry = folder_next(folder));) {
        if (level.count == capacity)
            level.names = xrealloc(level.names, (capacity = capacity * 2 + 4) * sizeof(char *));
        level.names[level.count++] = xstrdup(entry->d_name);
    }

    int r = -errno; /* A listing that broke off must not pass for a whole one. */
    if (level.count > 0)
        qsort(level.names, level.count, sizeof(char *), compare_names);

    if (walk->level)
        close(walk->folder_fd);
    walk->folder_fd = take_fd(&fd);
    walk->level = xmalloc(sizeof level);
    *walk->level = level;
    walk->depth++;
    return r;
}

int walk_start(struct walk *walk, const char *folder)
{
    buffer_add_text(&walk->path, folder);
    return descend(walk, open(folder, OPEN_FOLDER));
}

int walk_start_at(struct walk *walk, int dir_fd, const char *folder)
{
    return descend(walk, openat(dir_fd, folder, OPEN_FOLDER));
}

int walk_enter(struct walk *walk)
{
    return descend(walk, openat(walk->folder_fd, walk->name, OPEN_FOLDER | O_NOFOLLOW));
}

static void drop_level(struct walk *walk)
{
    struct walk_level *level = walk->level;

    for (size_t i = 0; i < level->count; i++)
        free(level->names[i]);
    free(level->names);
    walk->level = level->parent;
    walk->depth--;
    free(level);
    if (!walk->level)
        close_fd(&walk->folder_fd);
}

static int ascend(struct walk *walk)
{
    struct stat st;

    drop_level(walk);
    if (!walk->level)
        return WALK_END;

    _auto_close_ int parent = openat(walk->folder_fd, "..", OPEN_FOLDER);
    if (parent < 0 || fstat(parent, &st) < 0 || st.st_dev != walk->level->identity.st_dev ||
        st.st_ino != walk->level->identity.st_ino)
        return -ESTALE;
    close(walk->folder_fd);
    walk->folder_fd = take_fd(&parent);
    walk->name = walk->level->names[walk->level->next - 1];
    return WALK_LEFT;
}

int walk_next(struct walk *walk)
{
    struct walk_level *level = walk->level;

    if (!level)
        return WALK_END;
    buffer_truncate(&walk->path, level->path_size);
    if (level->next == level->count)
        return ascend(walk);

    walk->name = level->names[level->next++];
    buffer_printf(&walk->path, "%s%s", level->path_size != 1 ? "/" : "", walk->name);
    if (fstatat(walk->folder_fd, walk->name, &walk->st, AT_SYMLINK_NOFOLLOW) < 0)
        walk->st = (struct stat){0};
    return S_ISDIR(walk->st.st_mode) ? WALK_FOLDER : WALK_FILE;
}

void walk_free(struct walk *walk)
{
    while (walk->level)
        drop_level(walk);
    buffer_free(&walk->path);
}
