/* In a host folder that is shared in place root is nobody, and can make no name. The folder's user can. */
#pragma once

#include "guest/user.h"

#include <errno.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>

static inline void act_on_files_as(uid_t uid, gid_t gid)
{
    int saved = errno;

    setfsgid(gid);
    setfsuid(uid);
    prctl(PR_SET_DUMPABLE, 1); /* Each change undoes it. */
    errno = saved;
}

/* Evaluates a system call, and once more as that user if the place has no root. */
#define as_root_or(user, call)                                                                               \
    ({                                                                                                       \
        int result_ = (call);                                                                                \
        if (result_ < 0 && errno == EOVERFLOW) {                                                             \
            act_on_files_as((user)->uid, (user)->gid);                                                       \
            result_ = (call);                                                                                \
            act_on_files_as(0, 0);                                                                           \
        }                                                                                                    \
        result_;                                                                                             \
    })
