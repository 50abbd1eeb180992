#include "warden/tiers/common/overlay.h"

#include "base/memory.h"
#include "warden/layer.h"
#include "warden/stage.h"
#include "warden/tiers/common/share_mounts.h"
#include "warden/tiers/common/stacking.h"
#include "warden/trees.h"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/stat.h>

int overlay_prepare(struct error *err)
{
    static const char *const folders[] = {"/overlay", LOWER, LAYER, HOST_FOLDER, EMPTY, ALSO_EMPTY};

    for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
        if (mkdir(folders[i], 0755) < 0)
            return error_errno(err, "make the worker's mount points");
    return 0;
}

static int ready_layer(const struct site *site, const struct launch *launch, struct error *err)
{
    /* Mounting writes a little, and an old layer may be full: its limit comes back afterwards. */
    int r = launch->layer_is_new ? layer_create(&site->pool, SHELF_LAYERS, launch->id, err)
                                 : layer_limit(&site->pool, SHELF_LAYERS, launch->id, 0, err);
    if (r < 0)
        return r;

    _auto_close_ int layer =
        openat(site->pool.shelves[SHELF_LAYERS], launch->id, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (layer < 0 ||
        (launch->layer_is_new ? mkdirat(layer, "upper", 0755) < 0 || mkdirat(layer, "work", 0700) < 0
                              : clear_volatile_mark(layer) < 0))
        return error_errno(err, "ready the layer of %s", launch->id);
    return 0;
}

/* `above` is empty, or a further layer and a colon. */
static int create_overlay(const char *above, const char *tree, bool is_bare, bool is_writable)
{
    _auto_buffer_ struct buffer lower = {0};

    buffer_add_text(&lower, above);
    if (!is_bare)
        buffer_printf(&lower, LOWER "/%s.site:", tree);
    tree_add_layers(tree, LOWER, &lower);
    /* An overlay needs two layers, and this one is empty. */
    if (is_bare)
        buffer_add_text(&lower, ":" LOWER "/" WORKSHOP_TEMPLATE ".site");
    return is_writable
               ? open_overlay(buffer_text(&lower), LOWER_FIXED, LAYER, 0)
               : open_overlay(buffer_text(&lower), LOWER_FIXED, NULL, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
}

static int mount_root(const struct launch *launch, const char *tier_layer, int user_namespace_fd,
                      uid_t first_uid, struct error *err)
{
    int r = mount_idmapped(STAGE_TEMPLATES, "", LOWER, MOUNT_ATTR_RDONLY, user_namespace_fd);

    if (r == -EINVAL)
        return error_set(
            err, -EOPNOTSUPP,
            "the state folder's filesystem has no idmapped mounts: move it to ext4, XFS or btrfs");
    if (r < 0)
        return error_system(err, r, "mount the template %s", launch->template_id);
    if ((r = mount_idmapped(STAGE_POOL "/sandboxes", launch->id, LAYER, 0, user_namespace_fd)) < 0)
        return error_system(err, r, "mount the layer of %s", launch->id);

    _auto_free_ char *above = tier_layer ? xasprintf(LOWER "/%s.%s:", launch->template_id, tier_layer) : NULL;
    /* The overlay writes as whoever made it, and the idmapped layer takes only uids of the range. */
    setfsgid(first_uid);
    setfsuid(first_uid);
    r = create_overlay(above ?: "", launch->template_id, false, true);
    setfsuid(0);
    setfsgid(0);
    return r < 0 ? error_system(err, r, "mount the overlay of %s (\"dmesg\" has the details)", launch->id)
                 : r;
}

static int mount_host_programs(void)
{
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV};
    _auto_close_ int tree = open_tree(AT_FDCWD, "/usr", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

    return tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0
               ? -errno
               : take_fd(&tree);
}

static int mount_part(const struct attachment *attachment, int user_namespace_fd)
{
    _auto_free_ char *name = tree_part(attachment->id, attachment->part);

    return name ? open_idmapped(STAGE_TEMPLATES, name,
                                MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC, user_namespace_fd)
                : -errno;
}

static int mount_attachment(const struct attachment *attachment, int user_namespace_fd)
{
    switch (attachment->kind) {
    case ATTACH_VOLUME:
        return open_idmapped(STAGE_POOL "/volumes", attachment->id, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
                             user_namespace_fd);
    case ATTACH_SNAPSHOT:
        return mount_idmapped(STAGE_POOL "/snapshots", attachment->id, LAYER, MOUNT_ATTR_RDONLY,
                              user_namespace_fd)
                   ?: create_overlay(LAYER "/upper:", attachment->tree, attachment->is_bare, false);
    case ATTACH_TEMPLATE:
        return create_overlay("", attachment->tree, attachment->is_bare, false);
    case ATTACH_PART:
        return mount_part(attachment, user_namespace_fd);
    default:
        return mount_host_programs();
    }
}

int rootfs_make(const struct site *site, const struct launch *launch, const char *tier_layer,
                int user_namespace_fd, uid_t first_uid, struct rootfs *ret, struct error *err)
{
    int r;

    if ((r = ready_layer(site, launch, err)) < 0 ||
        (r = mount_root(launch, tier_layer, user_namespace_fd, first_uid, err)) < 0)
        return r;
    ret->root_fd = r;
    for (const struct attachment *next = launch->attachments; ret->attached_count < launch->attachment_count;
         next++) {
        if (next->kind == ATTACH_SHARE || next->kind == ATTACH_SHARE_VIEW)
            r = share_mount(site, launch->id, next, user_namespace_fd, first_uid, err);
        else if ((r = mount_attachment(next, user_namespace_fd)) < 0)
            error_write_system(err, r, "mount what belongs at %s", next->path);
        if (r < 0)
            return r;
        ret->attached_fds[ret->attached_count++] = r;
    }
    return layer_limit(&site->pool, SHELF_LAYERS, launch->id, launch->limits->disk, err);
}

void rootfs_close(struct rootfs *rootfs)
{
    close_fd(&rootfs->root_fd);
    while (rootfs->attached_count > 0)
        close_fd(&rootfs->attached_fds[--rootfs->attached_count]);
}

void overlay_tidy(void)
{
    umount2(LOWER, MNT_DETACH);
    while (umount2(LAYER, MNT_DETACH) == 0 || umount2(HOST_FOLDER, MNT_DETACH) == 0)
        ;
}
