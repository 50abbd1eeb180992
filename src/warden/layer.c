#include "warden/layer.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <stdio.h>
#include <sys/ioctl.h>

/* The quota counts btrfs's own bookkeeping and reservations too, and all of the promised size must be usable.
 */
uint64_t layer_allowance(uint64_t size)
{
    return size + size / 64 + 2 * MIB;
}

static int call_by_name(int folder_fd, unsigned long request, const char *id)
{
    struct btrfs_ioctl_vol_args arguments = {0};

    text_copy(arguments.name, sizeof arguments.name, id);
    return ioctl(folder_fd, request, &arguments);
}

static int open_layer(const struct pool *pool, enum shelf shelf, const char *id)
{
    return openat(pool->shelves[shelf], id, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int layer_create(const struct pool *pool, enum shelf shelf, const char *id, struct error *err)
{
    return call_by_name(pool->shelves[shelf], BTRFS_IOC_SUBVOL_CREATE, id) < 0
               ? error_errno(err, "make the layer of %s", id)
               : 0;
}

bool layer_exists(const struct pool *pool, enum shelf shelf, const char *id)
{
    return faccessat(pool->shelves[shelf], id, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

int layer_copy(const struct pool *pool, enum shelf from, const char *from_id, enum shelf to,
               const char *to_id, struct error *err)
{
    _auto_close_ int source = open_layer(pool, from, from_id);
    struct btrfs_ioctl_vol_args_v2 arguments = {.fd = source};

    text_copy(arguments.name, sizeof arguments.name, to_id);
    if (source < 0 || ioctl(pool->shelves[to], BTRFS_IOC_SNAP_CREATE_V2, &arguments) < 0)
        return error_errno(err, "copy the files of %s", from_id);
    return 0;
}

int layer_generation(const struct pool *pool, enum shelf shelf, const char *id, uint64_t *ret,
                     struct error *err)
{
    struct btrfs_ioctl_get_subvol_info_args info = {0};
    _auto_close_ int fd = open_layer(pool, shelf, id);

    if (fd < 0 || ioctl(fd, BTRFS_IOC_GET_SUBVOL_INFO, &info) < 0)
        return error_errno(err, "look at the files of %s", id);
    *ret = info.ctransid;
    return 0;
}

int layer_limit(const struct pool *pool, enum shelf shelf, const char *id, uint64_t size, struct error *err)
{
    struct btrfs_ioctl_qgroup_limit_args limit = {
        .lim = {.flags = BTRFS_QGROUP_LIMIT_MAX_RFER, .max_rfer = size ? layer_allowance(size) : UINT64_MAX},
    };
    _auto_close_ int fd = open_layer(pool, shelf, id);

    if (fd < 0 || ioctl(fd, BTRFS_IOC_QGROUP_LIMIT, &limit) < 0)
        return error_errno(err, "set the disk quota of %s", id);
    return 0;
}

int layer_measure(const struct pool *pool, enum shelf shelf, const char *id, uint64_t *ret_used,
                  struct error *err)
{
    static const char *const counters[] = {"referenced", "rsv_data" /* written, but not yet on disk */};
    struct btrfs_ioctl_ino_lookup_args lookup = {.objectid = BTRFS_FIRST_FREE_OBJECTID};
    _auto_close_ int fd = open_layer(pool, shelf, id);

    if (fd < 0 || ioctl(fd, BTRFS_IOC_INO_LOOKUP, &lookup) < 0)
        return error_errno(err, "find the layer of %s", id);

    *ret_used = 0;
    for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
        char path[64];
        uint64_t bytes;

        snprintf(path, sizeof path, "0_%" PRIu64 "/%s", (uint64_t)lookup.treeid, counters[i]);
        int r = file_read_u64(pool->quotas_fd, path, &bytes);
        if (r < 0)
            return error_system(err, r, "read the disk usage of %s", id);
        *ret_used += bytes;
    }
    return 0;
}

int layer_destroy(const struct pool *pool, enum shelf shelf, const char *id, struct error *err)
{
    if (call_by_name(pool->shelves[shelf], BTRFS_IOC_SNAP_DESTROY, id) < 0 && errno != ENOENT)
        return error_errno(err, "delete the layer of %s", id);
    return 0;
}

static bool subvolume_is_gone(const struct pool *pool, uint64_t number)
{
    struct btrfs_ioctl_search_args search = {.key = {
                                                 .tree_id = BTRFS_ROOT_TREE_OBJECTID,
                                                 .min_objectid = number,
                                                 .max_objectid = number,
                                                 .min_type = BTRFS_ROOT_ITEM_KEY,
                                                 .max_type = BTRFS_ROOT_ITEM_KEY,
                                                 .max_offset = UINT64_MAX,
                                                 .max_transid = UINT64_MAX,
                                                 .nr_items = 1,
                                             }};

    return ioctl(pool->root_fd, BTRFS_IOC_TREE_SEARCH, &search) == 0 && search.key.nr_items == 0;
}

void layers_forget_deleted(const struct pool *pool)
{
    _auto_(folder_close) DIR *groups = folder_open(pool->quotas_fd, ".");

    for (struct dirent *entry; groups && (entry = folder_next(groups));) {
        const char *digits = text_after(entry->d_name, "0_");
        uint64_t number;

        if (digits && text_to_u64(cursor_of_string(digits), &number) && subvolume_is_gone(pool, number))
            ioctl(pool->root_fd, BTRFS_IOC_QGROUP_CREATE,
                  &(struct btrfs_ioctl_qgroup_create_args){.qgroupid = number});
    }
}

uint64_t layers_largest_limit(const struct pool *pool)
{
    _auto_(folder_close) DIR *groups = folder_open(pool->quotas_fd, ".");
    uint64_t largest = 0, limit;

    for (struct dirent *entry; groups && (entry = folder_next(groups));) {
        char path[NAME_MAX + 20];

        snprintf(path, sizeof path, "%s/max_referenced", entry->d_name);
        if (file_read_u64(pool->quotas_fd, path, &limit) == 0)
            largest = MAX_OF(largest, limit);
    }
    return largest;
}
