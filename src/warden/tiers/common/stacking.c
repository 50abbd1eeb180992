#include "warden/tiers/common/stacking.h"

#include "base/cleanup.h"
#include "base/memory.h"

#include <fcntl.h>
#include <sys/mount.h>

struct overlay_option {
    const char *key, *value;
};

static const struct overlay_option common_options[] = {
    {"source", "hutch"},
    {"metacopy", "off"},
    {"index", "off"},
    /* Without it, CRIU cannot find a file that inotify watches, and folders have no lasting inode number. */
    {"xino", "on"},
    {0},
};

int open_idmapped(const char *folder, const char *name, uint64_t flags, int user_namespace_fd)
{
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_IDMAP | flags,
                                    .userns_fd = (uint64_t)user_namespace_fd};
    _auto_free_ char *path = xasprintf("%s/%s", folder, name);
    _auto_close_ int tree =
        open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);

    return tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0
               ? -errno
               : take_fd(&tree);
}

int mount_idmapped(const char *folder, const char *name, const char *target, uint64_t flags,
                   int user_namespace_fd)
{
    _auto_close_ int tree = open_idmapped(folder, name, flags, user_namespace_fd);

    return tree < 0 ? tree : move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) < 0 ? -errno : 0;
}

static int configure(int context, const struct overlay_option *options)
{
    for (; options->key; options++)
        if (fsconfig(context, options->value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, options->key,
                     options->value, 0) < 0)
            return -1;
    return 0;
}

static int configure_writing(int context, const char *writable)
{
    _auto_free_ char *upper = xasprintf("%s/upper", writable), *work = xasprintf("%s/work", writable);
    /* Unless it is volatile, unmounting one sandbox would sync the whole pool. */
    const struct overlay_option options[] = {{"upperdir", upper}, {"workdir", work}, {"volatile", NULL}, {0}};

    return configure(context, options);
}

int open_overlay(const char *layers, enum lower_layers kind, const char *writable, uint64_t flags)
{
    _auto_close_ int context = fsopen("overlay", FSOPEN_CLOEXEC);

    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "lowerdir", layers, 0) < 0 ||
        fsconfig(context, FSCONFIG_SET_STRING, "redirect_dir", kind == LOWER_FIXED ? "on" : "follow", 0) <
            0 ||
        configure(context, common_options) < 0 || (writable && configure_writing(context, writable) < 0) ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -errno;

    /* With access times, reading a file would be a change, to be written and checkpointed. */
    int fd =
        fsmount(context, FSMOUNT_CLOEXEC,
                (unsigned)flags | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOATIME | (writable ? 0 : MOUNT_ATTR_RDONLY));
    return fd < 0 ? -errno : fd;
}

int clear_volatile_mark(int writable_fd)
{
    if (unlinkat(writable_fd, "work/work/incompat/volatile/dirty", 0) < 0 && errno != ENOENT)
        return -errno;
    if (unlinkat(writable_fd, "work/work/incompat/volatile", AT_REMOVEDIR) < 0 && errno != ENOENT)
        return -errno;
    return 0;
}
