#include "warden/remains.h"

#include "warden/tiers/microvm/disk.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/* In btrfs, a folder's size is twice that of its names. */
#define SIZE_WITHOUT_SHARES (2 * (off_t)(sizeof "upper" - 1 + sizeof "work" - 1))

static enum remains look_at(const struct pool *pool, const char *id)
{
    _auto_close_ int layer = openat(pool->shelves[SHELF_LAYERS], id, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat st;

    if (fstatat(layer, "upper", &st, AT_SYMLINK_NOFOLLOW) == 0)
        return st.st_size == 0 && fstat(layer, &st) == 0 && st.st_size == SIZE_WITHOUT_SHARES
                   ? REMAINS_BLANK
                   : REMAINS_CHANGED;
    /* A new disk has the time 0. */
    if (fstatat(layer, DISK_FILE, &st, AT_SYMLINK_NOFOLLOW) == 0)
        return st.st_mtime == 0 ? REMAINS_BLANK : REMAINS_CHANGED;
    return REMAINS_NONE;
}

/* Whoever kills a sandbox to free a full pool must get the room, and no aide could start to read them. */
enum remains remains_of(const struct pool *pool, const char *id)
{
    enum remains remains = look_at(pool, id);
    struct error full;

    return remains == REMAINS_CHANGED && pool_make_room(pool, 0, &full) < 0 ? REMAINS_IN_THE_WAY : remains;
}

int remains_shelve(const struct pool *pool, const char *id, const char *snapshot_id, struct error *err)
{
    if (renameat2(pool->shelves[SHELF_LAYERS], id, pool->shelves[SHELF_SNAPSHOTS], snapshot_id,
                  RENAME_NOREPLACE) < 0)
        return error_errno(err, "keep the files of %s", id);
    return 0;
}
