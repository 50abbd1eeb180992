#include "warden/shelves.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/units.h"
#include "warden/layer.h"
#include "warden/shares/share.h"
#include "warden/stage.h"

#include <fcntl.h>
#include <sys/stat.h>

#define IMAGE_SLACK (32 * MIB)
#define FIRST_USER 1000

char *snapshot_memory_folder(const char *snapshot_id)
{
    return xasprintf(STAGE_POOL "/images/%s", snapshot_id);
}

/* Calls `act` for each image, if the snapshot has any. */
static int each_image(const struct pool *pool, const char *id,
                      int (*act)(int folder_fd, const char *name, int other_fd), int other_fd)
{
    _auto_(folder_close) DIR *folder = folder_open(pool->shelves[SHELF_IMAGES], id);

    if (!folder)
        return errno == ENOENT ? 0 : -1;
    for (struct dirent *entry; (entry = folder_next(folder));)
        if (act(dirfd(folder), entry->d_name, other_fd) < 0)
            return -1;
    return 0;
}

static int remove_image(int folder_fd, const char *name, int unused)
{
    return unlinkat(folder_fd, name, 0);
}

static int link_image(int folder_fd, const char *name, int other_fd)
{
    return linkat(folder_fd, name, other_fd, name, 0);
}

static int drop_image_from_cache(int folder_fd, const char *name, int unused)
{
    _auto_close_ int fd = openat(folder_fd, name, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? -1 : -posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

int snapshot_delete(const struct site *site, const char *snapshot_id, struct error *err)
{
    if (each_image(&site->pool, snapshot_id, remove_image, -1) < 0 ||
        (unlinkat(site->pool.shelves[SHELF_IMAGES], snapshot_id, AT_REMOVEDIR) < 0 && errno != ENOENT))
        return error_errno(err, "delete the memory of snapshot %s", snapshot_id);
    return layer_destroy(&site->pool, SHELF_SNAPSHOTS, snapshot_id, err);
}

/* It does without what is to `spare`, if it must. */
static int make_room_for_memory(const struct site *site, const struct record *record, uint64_t spare,
                                struct error *err)
{
    char size[SIZE_TEXT_SIZE];
    struct usage usage = {0};
    int r = cgroup_measure(record_cgroup(site, record), &usage, err);
    uint64_t needed = usage.memory + IMAGE_SLACK;

    if (r < 0 || (r = pool_insist_on_room(&site->pool, needed + spare, needed, err)) != -ENOSPC)
        return r;
    error_prepend(err, "there is no room for %s of memory", units_format_size(usage.memory, size));
    return r;
}

static int save_memory(const struct site *site, const struct record *record, const struct launch *source,
                       const char *snapshot_id, struct error *err)
{
    _auto_free_ char *folder = snapshot_memory_folder(snapshot_id);
    const struct tier *tier;
    struct error again;

    /* The worker has found that it can save the tier that api has named. */
    if (record->isolation != source->isolation)
        return error_set(err, -EINVAL, "the warden was given a wrong tier");

    int r = tier_find(record->isolation, &tier, err) ?: tier->save(site, record, source, folder, err);
    if (r != -ENOSPC)
        return r;

    /* The room was not reserved, so others may have taken it. Deleted files that are still open need more. */
    uint64_t spare = site->pool.headroom + source->limits->disk;
    if (each_image(&site->pool, snapshot_id, remove_image, -1) < 0 ||
        make_room_for_memory(site, record, spare, &again) < 0 ||
        tier->save(site, record, source, folder, &again) < 0)
        return r;
    log_info("the memory of %s needed more room than was made for it, and a second try", source->id);
    return 0;
}

static int take_of_sandbox(const struct site *site, const struct launch *source, const char *snapshot_id,
                           bool with_memory, struct error *err)
{
    _auto_(record_free) struct record record = {0};
    const struct tier *tier = NULL;
    struct error thawing;
    int r = record_read(site, source->id, &record, err);

    /* One with no processes has only its files. */
    if (r == 0)
        r = tier_find(record.isolation, &tier, err);
    else if (r == -ESRCH && !with_memory)
        r = 0;
    if (r < 0 || (with_memory && (r = make_room_for_memory(site, &record, site->pool.headroom / 4, err)) < 0))
        return r;

    bool is_running = tier && !cgroup_is_frozen(record_cgroup(site, &record));
    if (is_running && (r = tier->set_frozen(site, &record, true, err)) < 0)
        return r;
    if (with_memory)
        r = save_memory(site, &record, source, snapshot_id, err);
    else if (tier && tier->flush)
        r = tier->flush(site, &record, err);
    if (r == 0)
        r = layer_copy(&site->pool, SHELF_LAYERS, source->id, SHELF_SNAPSHOTS, snapshot_id, err);
    if (tier && tier->set_frozen(site, &record, !is_running, &thawing) < 0 && r == 0)
        r = error_set(err, thawing.code, "%s", thawing.message);
    return r;
}

static int take_of_snapshot(const struct pool *pool, const char *source_id, const char *snapshot_id,
                            bool with_memory, struct error *err)
{
    _auto_close_ int folder = openat(pool->shelves[SHELF_IMAGES], snapshot_id, O_PATH | O_CLOEXEC);

    if (with_memory && (folder < 0 || each_image(pool, source_id, link_image, folder) < 0))
        return error_errno(err, "share the memory of snapshot %s", source_id);
    return layer_copy(pool, SHELF_SNAPSHOTS, source_id, SHELF_SNAPSHOTS, snapshot_id, err);
}

int snapshot_take(const struct site *site, const struct launch *source, const char *snapshot_id,
                  unsigned flags, uint64_t *ret_generation, struct error *err)
{
    const struct pool *pool = &site->pool;
    bool with_memory = flags & WARDEN_WITH_MEMORY;
    struct error leftover;
    int r;

    if (layer_exists(pool, SHELF_SNAPSHOTS, snapshot_id))
        return error_set(err, -EEXIST, "snapshot %s exists", snapshot_id);
    if ((r = pool_insist_on_room(pool, 0, 0, err)) < 0)
        return r;
    for (size_t i = 0; i < source->attachment_count && (flags & WARDEN_LASTING); i++)
        if (source->attachments[i].kind == ATTACH_SHARE &&
            share_sync(pool, source->attachments[i].id, err) < 0)
            return err->code;
    if (with_memory && mkdirat(pool->shelves[SHELF_IMAGES], snapshot_id, 0755) < 0)
        return error_errno(err, "make a folder for the memory of snapshot %s", snapshot_id);

    r = flags & WARDEN_OF_SNAPSHOT ? take_of_snapshot(pool, source->id, snapshot_id, with_memory, err)
                                   : take_of_sandbox(site, source, snapshot_id, with_memory, err);
    /* The layer's copy was a commit, and is on disk already. */
    if (r == 0 && with_memory && (flags & WARDEN_LASTING) &&
        (syncfs(pool->root_fd) < 0 || each_image(pool, snapshot_id, drop_image_from_cache, -1) < 0))
        r = error_errno(err, "write the memory of snapshot %s to disk", snapshot_id);
    if (r == 0)
        r = layer_generation(pool, SHELF_SNAPSHOTS, snapshot_id, ret_generation, err);
    if (r < 0 && snapshot_delete(site, snapshot_id, &leftover) < 0)
        log_warn("%s", leftover.message);
    return r;
}

int snapshot_copy_to_layer(const struct site *site, const char *snapshot_id, const char *id,
                           struct error *err)
{
    return pool_insist_on_room(&site->pool, 0, 0, err)
               ?: layer_copy(&site->pool, SHELF_SNAPSHOTS, snapshot_id, SHELF_LAYERS, id, err);
}

int volume_create(const struct site *site, const char *id, uint64_t size, struct error *err)
{
    const struct pool *pool = &site->pool;
    int r;

    if ((r = pool_insist_on_room(pool, 0, 0, err)) < 0 ||
        (r = layer_create(pool, SHELF_VOLUMES, id, err)) < 0)
        return r;
    if (fchownat(pool->shelves[SHELF_VOLUMES], id, FIRST_USER, FIRST_USER, 0) < 0 ||
        fchmodat(pool->shelves[SHELF_VOLUMES], id, 0755, 0) < 0)
        return error_errno(err, "give volume %s to its user", id);
    return layer_limit(pool, SHELF_VOLUMES, id, size, err) ?: pool_commit(pool, err);
}
