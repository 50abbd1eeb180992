#include "warden/tiers/container/overlay.h"

#include "warden/layer.h"
#include "warden/stage.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define LOWER "/container/lower"
#define LAYER "/container/layer"

static const struct {
    const char *key, *value;
} options[] = {
    {"source", "hutch"},
    {"upperdir", LAYER "/upper"},
    {"workdir", LAYER "/work"},
    /* Without it, unmounting one sandbox would sync the whole pool. */
    {"volatile", NULL},
    {"redirect_dir", "on"},
    {"metacopy", "off"},
    {"index", "off"},
    /* Its inode numbers are above 2^53, where JavaScript takes different ones for the same. */
    {"xino", "off"},
};

int overlay_prepare(struct error *err)
{
    return mkdir(LOWER, 0700) < 0 || mkdir(LAYER, 0700) < 0
               ? error_errno(err, "make the worker's mount points")
               : 0;
}

/* The kernel marks a volatile overlay as unsafe to mount again. A stop has synced it. */
static int clear_volatile_mark(int layer_fd)
{
    if (unlinkat(layer_fd, "work/work/incompat/volatile/dirty", 0) < 0 && errno != ENOENT)
        return -1;
    if (unlinkat(layer_fd, "work/work/incompat/volatile", AT_REMOVEDIR) < 0 && errno != ENOENT)
        return -1;
    return 0;
}

int overlay_ready_layer(const struct site *site, const struct launch *launch, struct error *err)
{
    /* Mounting writes a little, and an old layer may be full: its limit comes back afterwards. */
    int r = launch->layer_is_new ? layer_create(&site->pool, launch->id, err)
                                 : layer_limit(&site->pool, launch->id, 0, err);
    if (r < 0)
        return r;

    _auto_close_ int layer = openat(site->pool.layers_fd, launch->id, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (layer < 0 ||
        (launch->layer_is_new ? mkdirat(layer, "upper", 0755) < 0 || mkdirat(layer, "work", 0700) < 0
                              : clear_volatile_mark(layer) < 0))
        return error_errno(err, "ready the layer of %s", launch->id);
    return 0;
}

static int mount_idmapped(const char *source, const char *target, uint64_t flags, int user_namespace_fd)
{
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_IDMAP | flags,
                                    .userns_fd = (uint64_t)user_namespace_fd};
    _auto_close_ int tree =
        open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);

    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0 ||
        move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return -errno;
    return 0;
}

static int create_overlay(const char *template_id)
{
    _auto_close_ int context = fsopen("overlay", FSOPEN_CLOEXEC);
    char lower[256];

    snprintf(lower, sizeof lower, LOWER "/%s.site:" LOWER "/%s", template_id, template_id);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "lowerdir", lower, 0) < 0)
        return -errno;
    for (size_t i = 0; i < ARRAY_SIZE(options); i++)
        if (fsconfig(context, options[i].value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, options[i].key,
                     options[i].value, 0) < 0)
            return -errno;
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -errno;

    int fd = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NODEV);
    return fd < 0 ? -errno : fd;
}

int overlay_mount(const struct launch *launch, int user_namespace_fd, uid_t first_uid, struct error *err)
{
    char path[128];
    int r;

    if ((r = mount_idmapped(STAGE_TEMPLATES, LOWER, MOUNT_ATTR_RDONLY, user_namespace_fd)) == -EINVAL)
        return error_set(
            err, -EOPNOTSUPP,
            "the state folder's filesystem has no idmapped mounts: move it to ext4, XFS or btrfs");
    if (r < 0)
        return error_system(err, r, "mount the template %s", launch->template_id);
    snprintf(path, sizeof path, STAGE_POOL "/sandboxes/%s", launch->id);
    if ((r = mount_idmapped(path, LAYER, 0, user_namespace_fd)) < 0)
        return error_system(err, r, "mount the layer of %s", launch->id);

    /* The overlay writes as whoever made it, and the idmapped layer takes only uids of the range. */
    setfsgid(first_uid);
    setfsuid(first_uid);
    r = create_overlay(launch->template_id);
    setfsuid(0);
    setfsgid(0);
    return r < 0 ? error_system(err, r, "mount the overlay of %s (\"dmesg\" has the details)", launch->id)
                 : r;
}

void overlay_tidy(void)
{
    umount2(LOWER, MNT_DETACH);
    umount2(LAYER, MNT_DETACH);
}
