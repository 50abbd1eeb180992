/*
 * What the caller's own machine knows of a workspace. Only this says where `apply` may write, so neither the
 * sandbox, nor the server, nor another key of the team has a say in that.
 */
#pragma once

#include "cli/client/remote_sandbox.h"

#include <sys/stat.h>

#define WORKSPACE_PATH "/workspace"

struct workspace {
    char *folder; /* absolute, and passes no symlink */
    ino_t inode;
    int64_t began_ns;
    char *baseline; /* the snapshot that holds a fresh copy. NULL for a mount */
    /* By path, as JSON has them: the fingerprint that `apply` left, or true for what is known to have
     * existed. */
    json_t *known;
    json_t *census; /* optional, and kept apart: see census.h */
};

#define _auto_workspace_ _auto_(workspace_free)

void workspace_free(struct workspace *record);

/* The folder that holds the records, made if need be. NULL if there is none that only the caller can write.
 */
const char *workspaces_folder(struct error *err);

/* -ENOENT if there is none. */
int workspace_load(const struct remote_sandbox *sandbox, struct workspace *ret, struct error *err);
int workspace_save(const struct remote_sandbox *sandbox, const struct workspace *record, struct error *err);
/* For a sandbox that has ended. Its baseline goes too. */
void workspace_forget(const struct remote_sandbox *sandbox);
/* remote_sandbox_kill(), and then that, whether or not the sandbox has a workspace. */
int workspace_kill(const struct remote_sandbox *sandbox, struct error *err);
/* Forgets a few old records whose sandboxes have been ended in some other way. */
void workspaces_prune(const struct endpoint *server);

/* Returns the folder, opened, unless another has taken its place. */
int workspace_open_folder(const struct workspace *record, struct error *err);

static inline int64_t nanoseconds_of(struct timespec time)
{
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}
