/* Collects the changes under a folder, with inotify. */
#pragma once

#include "guest/entry.h"

struct watcher {
    struct list link;
    char *name; /* empty if a call streams it */
    char *root;
    int fd;
    bool recursive;
    bool with_entries;
    struct list folders;
    void *folders_by_descriptor; /* a tree of tsearch() */
    struct buffer events;        /* blobs, each an encoded file_event */
    struct error failure;        /* once its code is set, no more events come */
};

int watcher_new(const struct file_target *target, struct watcher **ret, struct error *err);
void watcher_free(struct watcher **watcher);
struct watcher *watcher_find(const char *name);

void watchers_step(void);
/* Takes in all that has happened so far, without waiting for the next turn. */
void watchers_collect(void);
