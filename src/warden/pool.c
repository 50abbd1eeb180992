#include "warden/pool.h"

#include "base/file.h"
#include "base/memory.h"
#include "warden/loop_device.h"
#include "warden/pool_identity.h"
#include "warden/pool_size.h"
#include "warden/program.h"

#include <fcntl.h>
#include <linux/btrfs.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* After <sys/mount.h>, with which older versions of it clash. */
#include <linux/fs.h>

#define IMAGE "pool.img"
#define IMAGE_UNFINISHED "pool.img.new"
#define QUOTA_CTL_ENABLE_SIMPLE 4 /* Linux 6.7 */

static const char *const shelf_names[SHELF_COUNT] = {"sandboxes", "snapshots", "images", "volumes", "agents",
                                                     "originals", "records",   "offers", "shares"};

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

    int r = pool_file_reserve(fd, 0, POOL_FIRST_SIZE);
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
    if ((r = pool_file_reserve_all(pool.image_fd)) < 0)
        return error_system(err, r, "reserve the whole of %s/%s on the host", state->path, IMAGE);
    if ((r = mount_image(state, &pool, err)) < 0 || (r = enable_quotas(&pool, err)) < 0)
        return r;
    /* After a power loss btrfs may be finishing a compaction. The next growth then does this. */
    if ((r = pool_fill_file(&pool)) < 0 && r != -EBUSY)
        return error_system(err, r, "fit the pool to its file");
    for (size_t i = 0; i < SHELF_COUNT; i++)
        if ((pool.shelves[i] = open_subfolder(&pool, shelf_names[i])) < 0)
            return error_errno(err, "make the pool's folder %s", shelf_names[i]);
    *ret = pool;
    return 0;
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
