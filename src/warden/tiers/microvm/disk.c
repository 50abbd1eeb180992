#include "warden/tiers/microvm/disk.h"

#include "base/memory.h"
#include "warden/layer.h"
#include "warden/program.h"
#include "warden/stage.h"
#include "wire/side.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define DROPPED_SIZE "trusted.hutch.dropped"
#define JOURNAL_MIB "4"
#define BYTES_PER_INODE "8192"

uint64_t filesystem_size_for(uint64_t disk_limit)
{
    return (disk_limit + disk_limit / 14 + 6 * MIB) / MIB * MIB;
}

char *disk_path(const struct launch *launch)
{
    return xasprintf(STAGE_POOL "/sandboxes/%s/" DISK_FILE, launch->id);
}

/* QEMU opens it under a uid of its own. The pool keeps all others out. */
static int create(const char *path)
{
    _auto_close_ int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    return fd < 0 || fchmod(fd, 0666) < 0 ? -1 : take_fd(&fd);
}

int disk_format(const char *path, uint64_t disk_limit, struct error *err)
{
    _auto_free_ char *size = xasprintf("%" PRIu64 "k", filesystem_size_for(disk_limit) / (uint64_t)KIB);
    _auto_close_ int fd = create(path);

    if (fd < 0 || ftruncate(fd, (off_t)(DISK_SLOTS * DISK_SLOT_SIZE)) < 0)
        return error_errno(err, "make a microVM's disk");
    /* All features are named, since the worker's root has no mke2fs.conf. */
    return program_run(
        (const char *[]){"mke2fs", "-q", "-F", "-b4096", "-I256", "-i" BYTES_PER_INODE, "-m0",
                         "-Jsize=" JOURNAL_MIB, "-Enodiscard,assume_storage_prezeroed=1",
                         "-Onone,has_journal,ext_attr,dir_index,filetype,extent,flex_bg,meta_bg,sparse_super,"
                         "large_file,huge_file,uninit_bg,dir_nlink,extra_isize",
                         path, size, NULL},
        err);
}

static int share_blocks(const char *from, int to_fd, uint64_t size, uint64_t offset)
{
    _auto_close_ int from_fd = open(from, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

    return from_fd < 0 || to_fd < 0
               ? -1
               : ioctl(to_fd, FICLONERANGE, &(struct file_clone_range){from_fd, 0, size, offset});
}

static int attach_snapshots(const struct launch *launch, int disk_fd, struct error *err)
{
    uint64_t slot = 0;

    for (const struct attachment *a = launch->attachments; a < launch->attachments + launch->attachment_count;
         a++) {
        _auto_free_ char *path =
            xasprintf(STAGE_POOL "/snapshots/%.*s/" DISK_FILE, SANDBOX_ID_SIZE - 1, a->id);

        if (a->kind == ATTACH_SNAPSHOT &&
            (++slot == DISK_SLOTS || share_blocks(path, disk_fd, DISK_SLOT_SIZE, slot * DISK_SLOT_SIZE) < 0))
            return error_errno(err, "attach snapshot %s to a microVM", a->id);
    }
    return 0;
}

/*
 * A boot has no use for the template's disk that it came with. The layer is charged for that as long as any
 * snapshot has it, though, so its size is remembered.
 */
static int drop_own_template(const char *disk, const char *own_template)
{
    struct stat st;

    if (lstat(own_template, &st) < 0)
        return errno == ENOENT ? 0 : -1;
    return lsetxattr(disk, DROPPED_SIZE, &st.st_size, sizeof st.st_size, 0) ?: unlink(own_template);
}

static uint64_t own_template_size(const char *disk, const char *own_template)
{
    struct stat st = {0};

    if (lstat(own_template, &st) < 0)
        lgetxattr(disk, DROPPED_SIZE, &st.st_size, sizeof st.st_size);
    return (uint64_t)st.st_size;
}

int disk_ready(const struct site *site, const struct launch *launch, const char *blank, struct error *err)
{
    _auto_free_ char *path = disk_path(launch), *own_template = xasprintf("%s" OWN_TEMPLATE_SUFFIX, path);

    if (blank && drop_own_template(path, own_template) < 0)
        return error_errno(err, "delete the template's disk that %s came with", launch->id);
    if (blank && launch->layer_is_new) {
        if (layer_create(&site->pool, SHELF_LAYERS, launch->id, err) < 0)
            return err->code;

        _auto_close_ int fd = create(path);
        /* By its time, remains_of() tells whether it has been written to. */
        if (share_blocks(blank, fd, 0, 0) < 0 || futimens(fd, (struct timespec[2]){{0}}) < 0)
            return error_errno(err, "make the disk of %s", launch->id);
        if (attach_snapshots(launch, fd, err) < 0)
            return err->code;
    }
    /* The guest's filesystem is the limit. This is for a guest that writes past it, and btrfs keeps all of an
     * extent that is overwritten in part. */
    return layer_limit(&site->pool, SHELF_LAYERS, launch->id,
                       2 * filesystem_size_for(launch->attachment_count > 0 ? site->config->ceilings.disk
                                                                            : launch->limits->disk) +
                           64 * MIB + own_template_size(path, own_template),
                       err);
}
