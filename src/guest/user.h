/* Accounts, and paths as their users write them. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <sys/types.h>

struct user {
    uid_t uid;
    gid_t gid;
    bool joins_groups; /* those that /etc/group lists it in */
    char name[64];
    char home[256];
    char shell[128];
};

/* Not where the root is a volume: its /etc/passwd could be anything. Users are then given by number. */
extern bool accounts_are_readable;

/* USER or USER:GROUP, each a name or a number, as Docker takes them. -EUNKNOWNUSER if there is none. */
int user_find(const char *name, struct user *ret, struct error *err);
int group_find(const char *name, gid_t *ret, struct error *err);
/* A number that a sandbox has as a uid or gid. */
bool user_read_id(const char *text, uint32_t *ret);
/* Adds the clean, absolute path. An empty or relative one, and "~", start at the home folder. */
void user_resolve_path(const struct user *user, const char *path, struct buffer *out);
