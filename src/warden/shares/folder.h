/* Reaching a shared folder, with no more rights than its caller has. */
#pragma once

#include "warden/shares/share.h"

/* The guest gids, one for each of the caller's groups, that files of those groups show. */
#define SHARE_FIRST_SPARE_GID 65000
/* The one after them, which no file of a share has. */
#define SHARE_UNUSED_GID (SHARE_FIRST_SPARE_GID + SHARE_GROUPS_MAX)

/* Who a share belongs to in one sandbox. */
struct share_holder {
    uid_t first_uid;
    uid_t uid; /* these two as the guest sees them */
    gid_t gid;
};

int folder_identify(int folder_fd, struct folder_identity *ret);
/* For a process that is about to end: files are then opened with the caller's rights. Sets errno. */
int folder_take_callers_rights(const struct share *share);
/* -EOPNOTSUPP unless it is of a kind that can be mounted. */
int folder_check_filesystem(int folder_fd, struct error *err);
/* -EACCES or -EROFS unless this process may use it as the share does. */
int folder_check_rights(int folder_fd, const struct share *share, struct error *err);

/*
 * Finds it again, and returns a mount of it that is attached nowhere. The caller's files are the holder's,
 * and all others nobody's. -ESTALE if it is no longer there, and -EOPNOTSUPP if it cannot be mounted so.
 */
int folder_mount(const struct site *site, const struct share *share, const struct share_holder *holder,
                 struct error *err);
/* The host gid under which such a mount shows the caller's group with that index. */
gid_t folder_gid_of(const struct share *share, const struct share_holder *holder, size_t index);
