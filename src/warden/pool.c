#include "warden/pool.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/units.h"
#include "warden/loop_device.h"
#include "warden/pool_identity.h"
#include "warden/program.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <linux/loop.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

/* After <sys/mount.h>, with which older versions of it clash. */
#include <linux/fs.h>

#define IMAGE "pool.img"
#define IMAGE_UNFINISHED "pool.img.new"
#define FIRST_SIZE (512 * MIB)
#define SIZE_STEP (64 * MIB)
#define CLEANER_TRIES 60
#define LEAST_FREE (128 * MIB)
#define LEFT_TO_HOST (256 * MIB)  /* the database lives there */
#define QUOTA_CTL_ENABLE_SIMPLE 4 /* Linux 6.7 */

static const char *const shelf_names[SHELF_COUNT] = {"sandboxes", "snapshots", "images", "volumes", "agents",
                                                     "originals", "records",   "offers", "shares"};

static uint64_t free_space_of(int fd)
{
    struct statvfs fs;

    return fstatvfs(fd, &fs) == 0 ? (uint64_t)fs.f_bavail * fs.f_frsize : 0;
}

static uint64_t image_size(const struct pool *pool)
{
    struct stat st;

    return fstat(pool->image_fd, &st) == 0 ? (uint64_t)st.st_size : 0;
}

static int reserve(int fd, uint64_t from, uint64_t to)
{
    if (fallocate(fd, 0, (off_t)from, (off_t)(to - from)) == 0)
        return 0;
    /* ZFS cannot reserve. `hutch doctor` says so. */
    return errno == EOPNOTSUPP && ftruncate(fd, (off_t)to) == 0 ? 0 : -errno;
}

static int make_image(const struct state_folder *state, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/%s", state->path, IMAGE_UNFINISHED);
    _auto_close_ int fd = openat(state->fd, IMAGE_UNFINISHED, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int flags = FS_NOCOW_FL;
    char id_text[POOL_ID_TEXT_SIZE];
    uint8_t id[POOL_ID_SIZE];

    if (fd < 0)
        return error_errno(err, "make %s", path);
    /* On a btrfs host, a reservation holds only without copy-on-write. Other filesystems refuse, harmlessly.
     */
    ioctl(fd, FS_IOC_SETFLAGS, &flags);

    int r = reserve(fd, 0, FIRST_SIZE);
    if (r < 0)
        return error_system(err, r, "reserve 512 MiB for %s", path);
    if ((r = pool_id_of_file(fd, id, err)) < 0)
        return r;
    r = program_run((const char *[]){"mkfs.btrfs", "--quiet", "--nodiscard", "--metadata=single",
                                     "--label=hutch", "--checksum=crc32c", "--uuid",
                                     pool_id_format(id, id_text), path, NULL},
                    err);
    if (r < 0)
        return r;
    if (fsync(fd) < 0 || renameat(state->fd, IMAGE_UNFINISHED, state->fd, IMAGE) < 0 || fsync(state->fd) < 0)
        return error_errno(err, "finish %s", path);
    return 0;
}

static int resize_filesystem(const struct pool *pool, uint64_t size)
{
    struct btrfs_ioctl_vol_args arguments = {0};

    snprintf(arguments.name, sizeof arguments.name, "%" PRIu64, size);
    return ioctl(pool->root_fd, BTRFS_IOC_RESIZE, &arguments) < 0 ? -errno : 0;
}

static int fill_image(const struct pool *pool)
{
    return ioctl(pool->loop_fd, LOOP_SET_CAPACITY) < 0 ? -errno : resize_filesystem(pool, image_size(pool));
}

static int open_quotas(const struct pool *pool)
{
    struct btrfs_ioctl_fs_info_args info = {0};
    char id[POOL_ID_TEXT_SIZE];

    if (ioctl(pool->root_fd, BTRFS_IOC_FS_INFO, &info) < 0)
        return -1;

    _auto_free_ char *path = xasprintf("/sys/fs/btrfs/%s/qgroups", pool_id_format(info.fsid, id));
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Classic quota groups hold too, but stall for seconds after a delete. */
static int enable_quotas(struct pool *pool, struct error *err)
{
    if ((pool->quotas_fd = open_quotas(pool)) >= 0)
        return 0;
    if ((ioctl(pool->root_fd, BTRFS_IOC_QUOTA_CTL,
               &(struct btrfs_ioctl_quota_ctl_args){.cmd = QUOTA_CTL_ENABLE_SIMPLE}) < 0 &&
         ioctl(pool->root_fd, BTRFS_IOC_QUOTA_CTL,
               &(struct btrfs_ioctl_quota_ctl_args){.cmd = BTRFS_QUOTA_CTL_ENABLE}) < 0) ||
        (pool->quotas_fd = open_quotas(pool)) < 0)
        return error_errno(err, "turn on quotas in the pool");
    return 0;
}

static int open_subfolder(const struct pool *pool, const char *name)
{
    if (mkdirat(pool->root_fd, name, 0700) < 0 && errno != EEXIST)
        return -1;
    return openat(pool->root_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int mount_image(const struct state_folder *state, struct pool *pool, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/pool", state->path);
    char device[LOOP_PATH_SIZE];

    /* Sandboxes of an earlier server may still have it mounted. */
    if ((pool->loop_fd = loop_device_find(pool->image_fd, device, err)) == -ENOENT)
        pool->loop_fd =
            pool_claim_identity(pool->image_fd, err) ?: loop_device_attach(pool->image_fd, device, err);
    if (pool->loop_fd < 0)
        return pool->loop_fd;
    /* A discard would punch holes into the reservation. */
    if (mount(device, path, "btrfs", MS_NOSUID | MS_NODEV | MS_NOATIME, "nodiscard") < 0) {
        if (errno == ENODEV)
            return error_set(err, -ENODEV,
                             "cannot mount the pool: this kernel has no btrfs (try \"hutch doctor\")");
        return error_errno(err, "mount %s/%s (\"dmesg\" has the details)", state->path, IMAGE);
    }
    if ((pool->root_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, "open %s", path);
    return 0;
}

int pool_open(const struct state_folder *state, const struct config *config, struct pool *ret,
              struct error *err)
{
    struct pool pool = {.headroom = config->storage_headroom,
                        .max_size = config->storage_max_size ?: UINT64_MAX};
    int r;

    if (faccessat(state->fd, IMAGE, F_OK, 0) < 0 && (r = make_image(state, err)) < 0)
        return r;
    if ((pool.image_fd = openat(state->fd, IMAGE, O_RDWR | O_CLOEXEC)) < 0)
        return error_errno(err, "open %s/%s", state->path, IMAGE);
    /* A copy of the file is sparse again. */
    if ((r = reserve(pool.image_fd, 0, image_size(&pool))) < 0)
        return error_system(err, r, "reserve the whole of %s/%s on the host", state->path, IMAGE);
    if ((r = mount_image(state, &pool, err)) < 0 || (r = enable_quotas(&pool, err)) < 0)
        return r;
    if ((r = fill_image(&pool)) < 0)
        return error_system(err, r, "fit the pool to its file");
    for (size_t i = 0; i < SHELF_COUNT; i++)
        if ((pool.shelves[i] = open_subfolder(&pool, shelf_names[i])) < 0)
            return error_errno(err, "make the pool's folder %s", shelf_names[i]);
    *ret = pool;
    return 0;
}

/* statfs does not count what was written but is still only in memory. */
uint64_t pool_free_space(const struct pool *pool)
{
    uint64_t free = free_space_of(pool->root_fd), unwritten = 0;

    file_read_u64(pool->quotas_fd, "../allocation/data/bytes_may_use", &unwritten);
    return free - MIN_OF(free, unwritten);
}

/* A lock of the process, not of the descriptor, which all our processes share. */
static int lock_size(const struct pool *pool, short type)
{
    return fcntl(pool->image_fd, F_SETLKW, &(struct flock){.l_type = type}) < 0 ? -errno : 0;
}

static int grow(const struct pool *pool, uint64_t wanted)
{
    uint64_t size = image_size(pool), free = pool_free_space(pool), on_host = free_space_of(pool->image_fd);
    uint64_t step = free < wanted ? wanted - free + wanted / 4 + SIZE_STEP : 0;

    step = MIN_OF(step, on_host - MIN_OF(on_host, LEFT_TO_HOST));
    step = MIN_OF(step, pool->max_size - MIN_OF(pool->max_size, size)) / SIZE_STEP * SIZE_STEP;
    if (step == 0)
        return 0;

    int r = reserve(pool->image_fd, size, size + step);
    /* The new size must be on the host's disk before btrfs relies on it. */
    return r < 0 ? r : fdatasync(pool->image_fd) < 0 ? -errno : fill_image(pool);
}

/* btrfs frees a deleted layer's blocks only after a commit, and counts them only after another. */
static void await_deleted(const struct pool *pool, uint64_t needed)
{
    struct btrfs_ioctl_search_args search = {.key = {
                                                 .tree_id = BTRFS_ROOT_TREE_OBJECTID,
                                                 .min_objectid = BTRFS_ORPHAN_OBJECTID,
                                                 .max_objectid = BTRFS_ORPHAN_OBJECTID,
                                                 .min_type = BTRFS_ORPHAN_ITEM_KEY,
                                                 .max_type = BTRFS_ORPHAN_ITEM_KEY,
                                                 .max_offset = UINT64_MAX,
                                                 .max_transid = UINT64_MAX,
                                             }};

    for (int try = 0; try < CLEANER_TRIES; try++) {
        search.key.nr_items = 1;
        if (ioctl(pool->root_fd, BTRFS_IOC_SYNC) < 0 || pool_free_space(pool) >= needed)
            return;
        if (try > 0 && (ioctl(pool->root_fd, BTRFS_IOC_TREE_SEARCH, &search) < 0 || search.key.nr_items == 0))
            try = MAX_OF(try, CLEANER_TRIES - 2);
        usleep(50000);
    }
}

static int make_room(const struct pool *pool, uint64_t wanted, uint64_t needed, struct error *err)
{
    char size[SIZE_TEXT_SIZE];

    if (pool_free_space(pool) >= MAX_OF(wanted, needed))
        return 0;

    int r = lock_size(pool, F_WRLCK) ?: grow(pool, MAX_OF(MAX_OF(wanted, needed), pool->headroom));
    lock_size(pool, F_UNLCK);
    if (pool_free_space(pool) >= needed)
        return 0;
    if (r < 0 && r != -ENOSPC)
        return error_system(err, r, "grow the storage pool");
    return error_set(err, -ENOSPC,
                     "the storage pool is full at %s: remove some sandboxes or snapshots, or %s",
                     units_format_size(image_size(pool), size),
                     image_size(pool) + SIZE_STEP > pool->max_size ? "raise storage.max_size"
                                                                   : "free disk space on the host");
}

int pool_make_room(const struct pool *pool, uint64_t wanted, struct error *err)
{
    return make_room(pool, wanted, LEAST_FREE, err);
}

int pool_insist_on_room(const struct pool *pool, uint64_t wanted, uint64_t needed, struct error *err)
{
    int r = make_room(pool, wanted, needed + LEAST_FREE, err);

    if (r != -ENOSPC)
        return r;
    await_deleted(pool, needed + LEAST_FREE);
    return make_room(pool, wanted, needed + LEAST_FREE, err);
}

int pool_commit(const struct pool *pool, struct error *err)
{
    uint64_t transaction;

    if (ioctl(pool->root_fd, BTRFS_IOC_START_SYNC, &transaction) < 0 ||
        ioctl(pool->root_fd, BTRFS_IOC_WAIT_SYNC, &transaction) < 0)
        return error_errno(err, "write the storage pool to disk");
    return 0;
}

int pool_list(const struct pool *pool, enum shelf shelf, struct buffer *out, struct error *err)
{
    _auto_(folder_close) DIR *folder = folder_open(pool->shelves[shelf], ".");

    if (!folder)
        return error_errno(err, "list the pool's %s", shelf_names[shelf]);
    for (struct dirent *entry; (entry = folder_next(folder));)
        buffer_add_string(out, entry->d_name);
    return 0;
}

int pool_shrink(const struct pool *pool, uint64_t wanted, struct error *err)
{
    if (pool_free_space(pool) <= wanted * 3 / 2 + 4 * SIZE_STEP)
        return 0;
    if (lock_size(pool, F_WRLCK) < 0)
        return error_errno(err, "lock the storage pool");

    uint64_t free = pool_free_space(pool), size = image_size(pool);
    uint64_t surplus = free - MIN_OF(free, wanted * 5 / 4);
    size = MAX_OF(FIRST_SIZE, size - MIN_OF(size, surplus / SIZE_STEP * SIZE_STEP));

    int r = resize_filesystem(pool, size);
    if (r == 0 && (syncfs(pool->root_fd) < 0 || ftruncate(pool->image_fd, (off_t)size) < 0 ||
                   ioctl(pool->loop_fd, LOOP_SET_CAPACITY) < 0))
        r = -errno;
    lock_size(pool, F_UNLCK);
    return r < 0 ? error_system(err, r, "shrink the storage pool") : 0;
}
