/* Any user of the machine can get here. All that it says is a version, a mode and a descriptor. */
#include "warden/shares/offer.h"

#include "base/file.h"
#include "base/memory.h"
#include "warden/shares/folder.h"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <sys/stat.h>

static int read_caller(int client_fd, struct share *share, struct error *err)
{
    _auto_free_ gid_t *groups = xcalloc(NGROUPS_MAX, sizeof *groups);
    struct ucred peer;
    socklen_t peer_size = sizeof peer, groups_size = NGROUPS_MAX * sizeof *groups;

    if (getsockopt(client_fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) < 0 ||
        getsockopt(client_fd, SOL_SOCKET, SO_PEERGROUPS, groups, &groups_size) < 0)
        return error_errno(err, "find out who is sharing the folder");
    share->facts.caller = peer.uid;
    share->groups[share->group_count++] = peer.gid;
    for (size_t i = 0; i < groups_size / sizeof *groups; i++) {
        if (share_caller_is_in(share, groups[i]))
            continue;
        /* Leaving one out could grant what that group is denied. */
        if (share->group_count == SHARE_GROUPS_MAX)
            return error_set(err, -EOPNOTSUPP, "a user in over %d groups cannot have a folder mounted",
                             SHARE_GROUPS_MAX);
        share->groups[share->group_count++] = groups[i];
    }
    return 0;
}

static bool are_the_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool lies_within(int inner_fd, int outer_fd)
{
    _auto_close_ int here = openat(inner_fd, ".", O_PATH | O_CLOEXEC);
    struct stat outer, st, below = {0};

    while (fstat(outer_fd, &outer) == 0 && fstat(here, &st) == 0 && !are_the_same(&st, &below)) {
        _auto_close_ int left = here;

        here = openat(left, "..", O_PATH | O_CLOEXEC);
        if (are_the_same(&st, &outer))
            return true;
        below = st;
    }
    return false;
}

/* Root could read it, and a sandbox with the server's key has no limits. */
static int check_apart_from_state(const struct site *site, int folder_fd, struct error *err)
{
    _auto_close_ int state = open(site->state.path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (state < 0)
        return error_errno(err, "open the state folder");
    if (lies_within(state, folder_fd) || lies_within(folder_fd, state))
        return error_set(err, -EPERM,
                         "the folder holds the server's state folder, or is a part of it: share another");
    return 0;
}

/* Root's rights would be too many, so it shares what the folder's owner could. */
static int choose_owner(const struct stat *folder, struct share *share, struct error *err)
{
    if (share->facts.caller == 0) {
        share->groups[0] = folder->st_gid;
        share->group_count = 1;
    }

    bool is_own = share->facts.caller == 0 || share->facts.caller == folder->st_uid;
    share->uid = is_own ? folder->st_uid : share->facts.caller;
    share->gid = is_own ? folder->st_gid : share->groups[0];
    if (share->facts.mode == SHARE_COPY_ON_WRITE && !is_own)
        return error_set(err, -EOPNOTSUPP,
                         "the folder belongs to uid %u, who alone can mount it copy-on-write",
                         folder->st_uid);
    if (share->facts.mode == SHARE_IN_PLACE && !is_own)
        return error_set(
            err, -EPERM,
            "the folder belongs to uid %u, who alone can share it for writing: share it read-only",
            folder->st_uid);
    /* With no overlay between, root in the sandbox could join any group that is mapped. */
    if (share->facts.mode == SHARE_IN_PLACE && !share_caller_is_in(share, share->gid))
        return error_set(err, -EPERM,
                         "the folder is of group %u, which you are not in: give it one of yours with chgrp",
                         share->gid);
    return 0;
}

static int read_path(int folder_fd, struct share *share, struct error *err)
{
    _auto_free_ char *link = xasprintf("/proc/self/fd/%d", folder_fd);
    ssize_t size = readlink(link, share->facts.path, sizeof share->facts.path);

    return size <= 0 || (size_t)size == sizeof share->facts.path
               ? error_set(err, -EOPNOTSUPP, "the folder's path is too long to be mounted")
               : 0;
}

static int check_callers_rights(int folder_fd, const struct share *share, struct error *err)
{
    int r = folder_take_callers_rights(share) < 0 ? error_errno(err, "act as uid %u", share->facts.caller)
                                                  : folder_check_rights(folder_fd, share, err);

    setfsuid(0);
    setfsgid(0);
    return r;
}

/* So that a create does not fail where a copy would have served. */
static int try_mount(const struct site *site, const struct share *share, struct error *err)
{
    const struct share_holder anybody = {.first_uid = (uid_t)site->config->first_uid};
    _auto_close_ int tree = folder_mount(site, share, &anybody, err);

    if (tree == -ESTALE)
        return error_set(err, -EOPNOTSUPP,
                         "the server does not find the folder under its path, with your rights");
    return MIN_OF(tree, 0);
}

static int judge(const struct site *site, int client_fd, char ret_id[SANDBOX_ID_SIZE], struct error *err)
{
    _auto_close_ int folder = -1;
    struct share_offer offer;
    struct share share = {0};
    struct stat st;

    if (message_receive(client_fd, &offer, sizeof offer, &folder, 1) < 0 || offer.version != SHARE_VERSION ||
        offer.mode >= SHARE_MODE_COUNT)
        return error_set(err, -EOPNOTSUPP, "the server shares folders in another way than this hutch does");
    share.facts.mode = offer.mode;
    /* Another user's FUSE filesystem does not even let root look. */
    if (folder >= 0 && (fstat(folder, &st) < 0 || folder_identify(folder, &share.identity) < 0))
        return error_set(err, -EOPNOTSUPP, "the server cannot look at the folder: %s", strerror(errno));
    if (folder < 0 || !S_ISDIR(st.st_mode))
        return error_set(err, -ENOTDIR, "only a folder can be shared");
    /* Refusals come before what only rules out a mount. */
    return check_apart_from_state(site, folder, err) ?: read_caller(client_fd, &share, err)
               ?: check_callers_rights(folder, &share, err) ?: choose_owner(&st, &share, err)
               ?: folder_check_filesystem(folder, err) ?: read_path(folder, &share, err)
               ?: try_mount(site, &share, err) ?: share_store_offer(&site->pool, &share, ret_id, err);
}

void offer_serve(const struct site *site, int client_fd)
{
    struct share_receipt receipt = {0};
    struct error err;

    /* Written anew, so that no byte of our stack goes along. */
    if (judge(site, client_fd, receipt.id, &err) < 0)
        error_write(&receipt.error, err.code, "%s", err.message);
    message_send(client_fd, &receipt, sizeof receipt, NULL, 0);
}
