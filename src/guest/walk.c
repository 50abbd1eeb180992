#include "guest/walk.h"

#include "base/memory.h"
#include "base/text.h"

#include <sys/stat.h>

struct walk_level {
    struct walk_level *parent;
    size_t path_size;
    struct dirent **entries;
    int count;
    int next;
};

static int is_real_entry(const struct dirent *entry)
{
    return !text_equal(entry->d_name, ".") && !text_equal(entry->d_name, "..");
}

int walk_enter(struct walk *walk)
{
    struct walk_level level = {.parent = walk->level, .path_size = walk->path.size};

    level.count = scandir(buffer_text(&walk->path), &level.entries, is_real_entry, alphasort);
    if (level.count < 0)
        return -errno;
    walk->level = xmalloc(sizeof level);
    *walk->level = level;
    walk->depth++;
    return 0;
}

int walk_start(struct walk *walk, const char *folder)
{
    buffer_add_text(&walk->path, folder);
    return walk_enter(walk);
}

static void leave(struct walk *walk)
{
    struct walk_level *level = walk->level;

    for (int i = 0; i < level->count; i++)
        free(level->entries[i]);
    free(level->entries);
    walk->level = level->parent;
    walk->depth--;
    free(level);
}

enum walk_step walk_next(struct walk *walk)
{
    struct walk_level *level = walk->level;
    struct stat st;

    if (!level)
        return WALK_END;
    buffer_truncate(&walk->path, level->path_size);
    if (level->next == level->count) {
        leave(walk);
        return WALK_LEFT;
    }

    const struct dirent *entry = level->entries[level->next++];
    buffer_printf(&walk->path, "%s%s", level->path_size > 1 ? "/" : "", entry->d_name);
    if (entry->d_type == DT_UNKNOWN && lstat(buffer_text(&walk->path), &st) == 0 && S_ISDIR(st.st_mode))
        return WALK_FOLDER;
    return entry->d_type == DT_DIR ? WALK_FOLDER : WALK_FILE;
}

void walk_free(struct walk *walk)
{
    while (walk->level)
        leave(walk);
    buffer_free(&walk->path);
}
