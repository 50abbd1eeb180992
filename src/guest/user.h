/* Accounts, and paths as their users write them. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <sys/types.h>

struct user {
    uid_t uid;
    gid_t gid;
    char name[64];
    char home[256];
    char shell[128];
};

/* -EUNKNOWNUSER if there is none. */
/* Not where the root is a volume: its /etc/passwd could be anything. Users are then given by number. */
extern bool accounts_are_readable;

int user_find(const char *name, struct user *ret, struct error *err);
/* Adds the clean, absolute path. An empty or relative one, and "~", start at the home folder. */
void user_resolve_path(const struct user *user, const char *path, struct buffer *out);
