#include "warden/shares/folder.h"

#include "base/memory.h"
#include "warden/tiers/common/identity.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#define PATIENCE_MS 10000
#define ZFS_SUPER_MAGIC 0x2FC12FC1

int folder_identify(int folder_fd, struct folder_identity *ret)
{
    struct statx st;

    if (statx(folder_fd, "", AT_EMPTY_PATH, STATX_INO | STATX_UID | STATX_BTIME, &st) < 0)
        return -errno;
    if (!(st.stx_mask & STATX_BTIME))
        st.stx_btime = (struct statx_timestamp){0};
    *ret = (struct folder_identity){st.stx_ino, st.stx_btime.tv_sec, st.stx_btime.tv_nsec, st.stx_uid};
    return 0;
}

/* With no secure bits, another fsuid costs root its power over files, and leaves it that to mount. */
int folder_take_callers_rights(const struct share *share)
{
    if (prctl(PR_SET_SECUREBITS, 0) < 0 || setgroups(share->group_count, share->groups) < 0)
        return -1;
    setfsgid(share->groups[0]);
    setfsuid(share->facts.caller);
    errno = EPERM;
    return (uid_t)setfsuid((uid_t)-1) == share->facts.caller ? 0 : -1;
}

int folder_check_rights(int folder_fd, const struct share *share, struct error *err)
{
    if (faccessat(folder_fd, ".", R_OK | X_OK, AT_EACCESS) < 0)
        return error_errno(err, "read the folder as uid %u", share->facts.caller);
    if (share->facts.mode == SHARE_IN_PLACE && faccessat(folder_fd, ".", W_OK, AT_EACCESS) < 0)
        return error_errno(err, "write to the folder as uid %u", share->facts.caller);
    return 0;
}

/* On these the kernel itself keeps owners and permissions, and no user's program answers for them. */
int folder_check_filesystem(int folder_fd, struct error *err)
{
    static const uint32_t kinds[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC, ZFS_SUPER_MAGIC, TMPFS_MAGIC};
    struct statfs filesystem;

    if (fstatfs(folder_fd, &filesystem) == 0)
        for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
            if ((uint32_t)filesystem.f_type == kinds[i])
                return 0;
    return error_set(err, -EOPNOTSUPP,
                     "only a folder on ext4, XFS, btrfs, F2FS, ZFS or tmpfs can be mounted");
}

/* Our own mount namespace lacks what the host has mounted since we started. */
static int clone_as_caller(const struct site *site, const struct share *share, struct error *err)
{
    const struct open_how how = {.flags = O_PATH | O_DIRECTORY, .resolve = RESOLVE_NO_SYMLINKS};
    struct folder_identity found;

    if (setns(site->host_mounts_fd, CLONE_NEWNS) < 0 || folder_take_callers_rights(share) < 0)
        return error_set(err, -EOPNOTSUPP, "the server cannot look at the host's folders: %s",
                         strerror(errno));

    _auto_close_ int folder = (int)syscall(SYS_openat2, AT_FDCWD, share->facts.path, &how, sizeof how);
    /* A user's own filesystem could claim any identity. */
    if (folder < 0 || folder_check_filesystem(folder, err) < 0 || folder_identify(folder, &found) < 0 ||
        memcmp(&found, &share->identity, sizeof found) != 0 || folder_check_rights(folder, share, err) < 0)
        return error_set(err, -ESTALE,
                         "the shared folder %.250s was moved or replaced, or has another owner or other "
                         "permissions: put it back, or take the changes out with \"hutch diff\"",
                         share->facts.path);

    int tree = open_tree(folder, "", OPEN_TREE_CLONE | AT_EMPTY_PATH);
    return tree < 0
               ? error_set(err, -EOPNOTSUPP, "the folder cannot be mounted without what is mounted in it")
               : tree;
}

/* In a child, since the way there may lead through a filesystem that never answers. */
static int clone_in_child(const struct site *site, const struct share *share, struct error *err)
{
    int ends[2], tree;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "make a socket");

    _auto_close_ int our_end = ends[0], its_end = ends[1];
    pid_t pid = fork();
    if (pid == 0) {
        struct error its = {0};

        tree = clone_as_caller(site, share, &its);
        _exit(message_send(its_end, &its, sizeof its, &tree, tree >= 0) < 0);
    }
    if (pid < 0)
        return error_errno(err, "start a process");
    close_fd(&its_end);
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = our_end, .events = POLLIN}, 1, PATIENCE_MS)) <= 0) {
        kill(pid, SIGKILL);
        return error_set(err, -ESTALE, "the filesystem of the shared folder %.250s does not answer",
                         share->facts.path);
    }

    int r = message_receive(our_end, err, sizeof *err, &tree, 1);
    waitpid(pid, NULL, 0);
    if (tree >= 0)
        return tree;
    return r == 0 && err->code < 0 ? err->code : error_system(err, r, "open the shared folder");
}

gid_t folder_gid_of(const struct share *share, const struct share_holder *holder, size_t index)
{
    return holder->first_uid +
           (share->groups[index] == share->gid ? holder->gid : SHARE_FIRST_SPARE_GID + (gid_t)index);
}

/* No capability counts on a file whose owner or group is not mapped. */
static int make_mapping(const struct share *share, const struct share_holder *holder, struct error *err)
{
    _auto_free_ char *uids = xasprintf("%u %u 1", share->uid, holder->first_uid + holder->uid);
    _auto_buffer_ struct buffer gids = {0};

    buffer_printf(&gids, "%u %u 1\n", share->gid, holder->first_uid + holder->gid);
    for (size_t i = 0; i < share->group_count; i++)
        if (share->groups[i] != share->gid)
            buffer_printf(&gids, "%u %u 1\n", share->groups[i], folder_gid_of(share, holder, i));
    return user_namespace_with_maps(uids, buffer_text(&gids), err);
}

int folder_mount(const struct site *site, const struct share *share, const struct share_holder *holder,
                 struct error *err)
{
    if (!site->config->mounts_host_folders)
        return error_set(err, -ESTALE,
                         "the server no longer mounts host folders, since sandbox.host_folders is off: have "
                         "that turned on, or take the changes out with \"hutch diff\"");

    _auto_close_ int tree = clone_in_child(site, share, err);
    _auto_close_ int mapping = tree < 0 ? tree : make_mapping(share, holder, err);

    if (mapping < 0)
        return mapping;

    /* Private, or what the host mounts there later would follow. */
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_IDMAP | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
                                                (share->facts.mode == SHARE_IN_PLACE ? 0 : MOUNT_ATTR_RDONLY),
                                    .propagation = MS_PRIVATE,
                                    .userns_fd = (uint64_t)mapping};
    if (mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0)
        return error_set(err, -EOPNOTSUPP, "the folder's filesystem has no idmapped mounts");
    return take_fd(&tree);
}
