#include "warden/pool_size.h"

#include "base/file.h"
#include "base/units.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <linux/loop.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define SIZE_STEP (64 * MIB)
#define CLEANER_TRIES 60
#define LEAST_FREE (128 * MIB)
#define LEFT_TO_HOST (256 * MIB) /* the database lives there */
#define ROOM_FOR_METADATA (128 * MIB)
/* btrfs begins a chunk for each of three sizes of extent, so that many are never full. */
#define CHUNKS_BEGUN 3
#define WORTH_MOVING_PERCENT 70

/* btrfs divides its device into chunks as it needs them, each either for data or for metadata. */
struct chunks {
    uint64_t total, allocated;
};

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

int pool_file_reserve(int fd, uint64_t from, uint64_t to)
{
    if (fallocate(fd, 0, (off_t)from, (off_t)(to - from)) == 0)
        return 0;
    /* ZFS cannot reserve. `hutch doctor` says so. */
    return errno == EOPNOTSUPP && ftruncate(fd, (off_t)to) == 0 ? 0 : -errno;
}

/* A copy of the file is sparse again. XFS wants free space even where nothing is left to reserve. */
int pool_file_reserve_all(int fd)
{
    struct stat st;

    if (fstat(fd, &st) < 0)
        return -errno;

    int r = pool_file_reserve(fd, 0, (uint64_t)st.st_size);
    return r == -ENOSPC && st.st_blocks * S_BLKSIZE >= st.st_size ? 0 : r;
}

/* While it is busy with another such task, btrfs refuses with a positive number. */
static int rearrange(const struct pool *pool, unsigned long request, void *arguments)
{
    int r = ioctl(pool->root_fd, request, arguments);

    return r < 0 ? -errno : r > 0 ? -EBUSY : 0;
}

static int resize_filesystem(const struct pool *pool, uint64_t size)
{
    struct btrfs_ioctl_vol_args arguments = {0};

    snprintf(arguments.name, sizeof arguments.name, "%" PRIu64, size);
    return rearrange(pool, BTRFS_IOC_RESIZE, &arguments);
}

int pool_fill_file(const struct pool *pool)
{
    return ioctl(pool->loop_fd, LOOP_SET_CAPACITY) < 0 ? -errno : resize_filesystem(pool, image_size(pool));
}

static struct chunks chunks_of(const struct pool *pool)
{
    struct btrfs_ioctl_dev_info_args device = {.devid = 1};

    ioctl(pool->root_fd, BTRFS_IOC_DEV_INFO, &device);
    return (struct chunks){device.total_bytes, device.bytes_used};
}

static uint64_t data_chunk_size(uint64_t pool_size)
{
    return MIN_OF(pool_size / 10, GIB);
}

/*
 * What is free in chunks of data counts as free, but no name can be made there. So the pool keeps room for
 * one more of those, and after it for one of metadata.
 */
static uint64_t least_size(struct chunks chunks)
{
    uint64_t size = chunks.allocated + ROOM_FOR_METADATA;

    return (size + data_chunk_size(size + size / 9) + SIZE_STEP - 1) / SIZE_STEP * SIZE_STEP;
}

static uint64_t lack_for_chunks(const struct pool *pool)
{
    const struct chunks chunks = chunks_of(pool);

    return least_size(chunks) - MIN_OF(least_size(chunks), chunks.total);
}

/* statfs counts neither what is still only in memory, nor what has got its blocks since the last commit. */
uint64_t pool_free_space(const struct pool *pool)
{
    uint64_t unwritten = 0, uncommitted = 0;

    /* In the order in which bytes pass through them, so that none is missed. */
    file_read_u64(pool->quotas_fd, "../allocation/data/bytes_may_use", &unwritten);
    file_read_u64(pool->quotas_fd, "../allocation/data/bytes_reserved", &uncommitted);

    uint64_t free = free_space_of(pool->root_fd);
    return free - MIN_OF(free, unwritten + uncommitted);
}

/* A lock of the process, not of the descriptor, which all our processes share. */
static int lock_size(const struct pool *pool, short type)
{
    return fcntl(pool->image_fd, F_SETLKW, &(struct flock){.l_type = type}) < 0 ? -errno : 0;
}

static int enlarge(const struct pool *pool, uint64_t step)
{
    uint64_t size = image_size(pool), on_host = free_space_of(pool->image_fd);

    step = MIN_OF(step, on_host - MIN_OF(on_host, LEFT_TO_HOST));
    step = MIN_OF(step, pool->max_size - MIN_OF(pool->max_size, size)) / SIZE_STEP * SIZE_STEP;
    if (step == 0 && chunks_of(pool).total == size)
        return 0;

    int r = step > 0 ? pool_file_reserve(pool->image_fd, size, size + step) : 0;
    /* The new size must be on the host's disk before btrfs relies on it. */
    return r < 0 ? r : fdatasync(pool->image_fd) < 0 ? -errno : pool_fill_file(pool);
}

static int grow(const struct pool *pool, uint64_t wanted)
{
    uint64_t free = pool_free_space(pool), lacking = lack_for_chunks(pool);

    return enlarge(pool, MAX_OF(free < wanted ? wanted - free + wanted / 4 + SIZE_STEP : 0,
                                lacking > 0 ? lacking + SIZE_STEP : 0));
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

    if (pool_free_space(pool) >= MAX_OF(wanted, needed) && lack_for_chunks(pool) == 0)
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

/* Moves what the emptier chunks of data hold into fewer and, in a pool that has shrunk, smaller ones. */
static bool compact(const struct pool *pool)
{
    struct btrfs_ioctl_balance_args order = {
        .flags = BTRFS_BALANCE_DATA,
        .data = {.flags = BTRFS_BALANCE_ARGS_USAGE, .usage = WORTH_MOVING_PERCENT}};
    const struct chunks chunks = chunks_of(pool);

    if (pool_free_space(pool) <=
        chunks.total - chunks.allocated + CHUNKS_BEGUN * data_chunk_size(chunks.total))
        return false;
    rearrange(pool, BTRFS_IOC_BALANCE_V2, &order);
    return true;
}

static int cut_to(const struct pool *pool, uint64_t size)
{
    int r = resize_filesystem(pool, size);

    /* If btrfs has found no room for a chunk meanwhile, it looks for none again until it grows. */
    if (r == -ENOSPC)
        enlarge(pool, SIZE_STEP);
    if (r == 0 && (syncfs(pool->root_fd) < 0 || ftruncate(pool->image_fd, (off_t)size) < 0 ||
                   ioctl(pool->loop_fd, LOOP_SET_CAPACITY) < 0))
        r = -errno;
    return r;
}

/* Never below what the chunks take, since writes fail while btrfs tries that. Returns 1 if it has shrunk. */
static int shrink_once(const struct pool *pool, uint64_t wanted, bool *has_moved_data)
{
    const uint64_t free = pool_free_space(pool), size = image_size(pool);
    const uint64_t surplus = free > wanted * 3 / 2 + 4 * SIZE_STEP ? free - wanted * 5 / 4 : 0;
    uint64_t goal = MAX_OF(POOL_FIRST_SIZE, size - MIN_OF(size, surplus / SIZE_STEP * SIZE_STEP));

    if (least_size(chunks_of(pool)) > goal)
        *has_moved_data |= compact(pool);
    goal = MAX_OF(goal, least_size(chunks_of(pool)));
    return goal < size ? cut_to(pool, goal) ?: 1 : 0;
}

int pool_shrink(const struct pool *pool, uint64_t wanted, struct error *err)
{
    bool has_moved_data = false;
    int r;

    do {
        r = lock_size(pool, F_WRLCK) ?: shrink_once(pool, wanted, &has_moved_data);
        lock_size(pool, F_UNLCK);
    } while (r > 0);
    return r < 0 ? error_system(err, r, "shrink the storage pool") : has_moved_data;
}
