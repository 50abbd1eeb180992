/*
 * A host folder in a sandbox. Unless it is shared in place it lies under an overlay, even to be read: an
 * overlay's sockets and FIFOs are its own, and lead to nothing on the host. The changes go to share-ID/ in
 * the sandbox's layer, so they share its quota, its snapshots and its end.
 */
#include "warden/tiers/common/share_mounts.h"

#include "base/memory.h"
#include "warden/shares/folder.h"
#include "warden/stage.h"
#include "warden/tiers/common/stacking.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define CHANGES "share-%s"

struct mounting {
    const struct attachment *attachment;
    struct share share;
    struct share_holder holder;
    int user_namespace_fd;
};

/* The overlay then reads only what the caller could, whoever asks it. */
static int open_overlay_as_caller(const struct mounting *self, const char *layers, const char *writable,
                                  uint64_t flags)
{
    gid_t groups[SHARE_GROUPS_MAX];

    for (size_t i = 0; i < self->share.group_count; i++)
        groups[i] = folder_gid_of(&self->share, &self->holder, i);
    if (setgroups(self->share.group_count, groups) < 0)
        return -errno;
    setfsgid(self->holder.first_uid + SHARE_UNUSED_GID);
    setfsuid(self->holder.first_uid + self->holder.uid);

    int r = open_overlay(layers, LOWER_MAY_CHANGE, writable, MOUNT_ATTR_NOSUID | flags);
    setfsuid(0);
    setfsgid(0);
    setgroups(0, NULL);
    return r;
}

/* The top of an overlay is that of its upper layer, so that takes after the folder. */
static int ready_changes(const struct mounting *self, const char *body)
{
    _auto_free_ char *path = xasprintf(STAGE_POOL "/sandboxes/%s/" CHANGES, body, self->attachment->id);
    bool is_new = mkdir(path, 0755) == 0;
    _auto_close_ int changes = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat folder;

    if (changes < 0)
        return -errno;
    if (!is_new)
        return clear_volatile_mark(changes);
    return stat(HOST_FOLDER, &folder) < 0 || mkdirat(changes, "work", 0700) < 0 ||
                   mkdirat(changes, "upper", 0700) < 0 ||
                   fchownat(changes, "upper", self->holder.uid, self->holder.gid, 0) < 0 ||
                   fchmodat(changes, "upper", folder.st_mode & 07777, 0) < 0
               ? -errno
               : 0;
}

static int open_copy_on_write(const struct mounting *self, const char *body)
{
    _auto_free_ char *changes = xasprintf(LAYER "/" CHANGES, self->attachment->id);

    return ready_changes(self, body)
               ?: mount_idmapped(STAGE_POOL "/sandboxes", body, LAYER, 0, self->user_namespace_fd)
               ?: open_overlay_as_caller(self, HOST_FOLDER, changes, 0);
}

static int open_view(const struct mounting *self)
{
    const struct attachment *view = self->attachment;
    _auto_free_ char *upper = xasprintf(LAYER "/" CHANGES "/upper", view->id);
    int r = *view->snapshot ? mount_idmapped(STAGE_POOL "/snapshots", view->snapshot, LAYER,
                                             MOUNT_ATTR_RDONLY, self->user_namespace_fd)
                            : 0;
    const char *folder = view->is_bare ? ALSO_EMPTY : HOST_FOLDER;

    /* The snapshot may be of a sandbox that never had this share. */
    _auto_free_ char *layers = *view->snapshot && access(upper, F_OK) == 0 ? xasprintf("%s:%s", upper, folder)
                                                                           : xasprintf("%s:" EMPTY, folder);
    return r ?: open_overlay_as_caller(self, layers, NULL, MOUNT_ATTR_NOEXEC);
}

int share_mount(const struct site *site, const char *body, const struct attachment *attachment,
                int user_namespace_fd, uid_t first_uid, struct error *err)
{
    struct mounting self = {.attachment = attachment,
                            .holder = {first_uid, attachment->uid, attachment->gid},
                            .user_namespace_fd = user_namespace_fd};

    if (share_read(&site->pool, attachment->id, &self.share, err) < 0)
        return err->code;
    if (self.share.facts.mode != attachment->mode)
        return error_set(err, -EINVAL, "share %s was offered in another mode", attachment->id);
    if (!attachment->is_bare) {
        _auto_close_ int tree = folder_mount(site, &self.share, &self.holder, err);

        if (tree < 0 || attachment->mode == SHARE_IN_PLACE)
            return take_fd(&tree);
        if (move_mount(tree, "", AT_FDCWD, HOST_FOLDER, MOVE_MOUNT_F_EMPTY_PATH) < 0)
            return error_errno(err, "mount the shared folder");
    }

    int r = attachment->kind == ATTACH_SHARE_VIEW ? open_view(&self)
            : attachment->mode == SHARE_READ_ONLY
                ? open_overlay_as_caller(&self, HOST_FOLDER ":" EMPTY, NULL, 0)
                : open_copy_on_write(&self, body);
    return r < 0 ? error_system(err, r, "mount the shared folder at %s (\"dmesg\" has the details)",
                                attachment->path)
                 : r;
}
