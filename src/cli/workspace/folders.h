/* The folders of this machine that `run` gives a sandbox: mounted where that can be, else copied. */
#pragma once

#include "cli/client/remote_sandbox.h"
#include "cli/workspace/record.h"

#define FOLDERS_MAX 8

struct folder {
    const char *given; /* as the user wrote it */
    const char *guest_path;
    enum {
        FOLDER_PRIVATE, /* the sandbox keeps its changes to itself */
        FOLDER_READ_ONLY,
        FOLDER_IN_PLACE
    } access;

    char *path; /* from here on, once opened */
    int fd;
    char *why_copied; /* NULL for a mount */
};

struct folders {
    struct folder items[FOLDERS_MAX];
    size_t count;
    bool must_copy;
    struct workspace record; /* of the private one, which is the workspace */
};

void folders_free(struct folders *folders);

/* Needs no server. */
int folders_open(struct folders *folders, struct error *err);
/* Before the create, whose metadata it adds to. */
int folders_share(struct folders *folders, const struct endpoint *server, json_t *metadata,
                  struct error *err);
/* After it: makes the copies, and the record. */
int folders_settle(struct folders *folders, const struct remote_sandbox *sandbox, struct error *err);

/* Whether the sandbox will hold work that is nowhere else. */
static inline bool folders_have_workspace(const struct folders *folders)
{
    return folders->record.folder != NULL;
}
