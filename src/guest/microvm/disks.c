#include "guest/microvm/machine.h"

#include "base/file.h"
#include "base/memory.h"

#include <fcntl.h>
#include <linux/blkpg.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define TEMPLATE "/template"
#define EMPTY "/empty"
#define NEW_ROOT "/sandbox"
#define BLOCK_SIZE 4096
#define EXT4_GROW _IOW('f', 16, uint64_t)

static int layer_fd = -1;

static bool is_read_only(const char *disk)
{
    _auto_close_ int fd = open(disk, O_RDONLY | O_CLOEXEC);
    int flag = 0;

    return ioctl(fd, BLKROGET, &flag) == 0 && flag;
}

static int mount_at(const char *source, const char *path, const char *type, unsigned long flags,
                    const char *options, struct error *err)
{
    return folder_make(path, 0755) < 0 || mount(source, path, type, flags | MS_NOATIME, options) < 0
               ? error_errno(err, "mount %s in the microVM", path)
               : 0;
}

/* At /slotN. Each becomes a partition, so that several can be mounted. */
static int mount_slot(const char *disk, int slot, struct error *err)
{
    struct blkpg_partition partition = {
        .start = slot * (long long)DISK_SLOT_SIZE, .length = DISK_SLOT_SIZE, .pno = slot + 1};
    _auto_free_ char *device = xasprintf("%s%d", disk, slot + 1), *path = xasprintf("/slot%d", slot);
    _auto_close_ int fd = open(disk, O_RDONLY | O_CLOEXEC);

    if (fd < 0 ||
        ioctl(fd, BLKPG, &(struct blkpg_ioctl_arg){BLKPG_ADD_PARTITION, 0, sizeof partition, &partition}) < 0)
        return error_errno(err, "divide the microVM's disk");
    return mount_at(device, path, "ext4", 0, "discard,noinit_itable", err);
}

/* The initramfs always has base's site. */
static const char *site(void)
{
    return access("/own-site", F_OK) == 0 ? "/own-site" : "/site";
}

static int mount_trees(const char *disk, struct cursor trees, struct error *err)
{
    int slot = 0;

    for (const char *tree; cursor_string(&trees, &tree);) {
        bool is_snapshot = *tree == TREE_OF_SNAPSHOT || *tree == BARE_TREE_OF_SNAPSHOT;
        bool is_bare = *tree == BARE_TREE_OF_TEMPLATE || *tree == BARE_TREE_OF_SNAPSHOT;

        if (is_snapshot && mount_slot(disk, ++slot, err) < 0)
            return err->code;

        _auto_free_ char *path = xasprintf(NEW_ROOT "%s", tree + 1),
                         *upper = xasprintf("/slot%d/upper", slot);
        _auto_free_ char *options =
            xasprintf("redirect_dir=follow,xino=on,lowerdir=%s%s%s:" TEMPLATE, is_snapshot ? upper : "",
                      is_snapshot ? ":" : "", is_bare ? EMPTY : site());
        if (mount_at("hutch", path, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, options, err) <
            0)
            return err->code;
    }
    return 0;
}

static int enter_root(struct error *err)
{
    static const char *const moved[] = {"/dev", "/proc", "/sys"};

    if (chdir(NEW_ROOT) < 0)
        return error_errno(err, "enter the microVM's root");
    for (size_t i = 0; i < ARRAY_SIZE(moved); i++)
        if (mount(moved[i], moved[i] + 1, NULL, MS_MOVE, NULL) < 0)
            return error_errno(err, "mount %s, which must be a folder", moved[i]);
    return mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 || chdir("/") < 0
               ? error_errno(err, "enter the microVM's root")
               : 0;
}

int disks_mount(const struct order *order, struct error *err)
{
    bool template_is_first = is_read_only("/dev/vda");
    const char *disk = template_is_first ? "/dev/vdb" : "/dev/vda";

    if (mount_at(template_is_first ? "/dev/vda" : "/dev/vdb", TEMPLATE, "ext4", MS_RDONLY, NULL, err) < 0 ||
        mount_slot(disk, 0, err) < 0)
        return err->code;
    layer_fd = open("/slot0", O_RDONLY | O_CLOEXEC);
    disks_fit(order->filesystem_size);
    mkdir("/slot0/upper", 0755);
    mkdir("/slot0/work", 0700);
    mkdir(EMPTY, 0755);

    _auto_free_ char *options = xasprintf(
        "redirect_dir=on,xino=on,lowerdir=%s:" TEMPLATE ",upperdir=/slot0/upper,workdir=/slot0/work", site());
    return mount_at("hutch", NEW_ROOT, "overlay", 0, options, err) ?: mount_trees(disk, order->trees, err) ?: enter_root(err);
}

void disks_fit(uint64_t filesystem_size)
{
    static uint64_t fitted;

    if (layer_fd >= 0 && filesystem_size != fitted) {
        fitted = filesystem_size;
        ioctl(layer_fd, EXT4_GROW, &(uint64_t){filesystem_size / BLOCK_SIZE});
    }
}
