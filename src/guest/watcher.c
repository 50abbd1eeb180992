#include "guest/watcher.h"

#include "base/memory.h"
#include "base/text.h"
#include "guest/loop.h"
#include "tree/walk.h"

#include <search.h>
#include <sys/inotify.h>

#define WATCHED                                                                                              \
    (IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_DELETE_SELF | IN_ONLYDIR | IN_EXCL_UNLINK)
/* Beyond this we stop reading, and the kernel's own queue overflows in its turn. */
#define EVENTS_SIZE_MAX MIB

struct watched_folder {
    struct list link;
    int descriptor;
    char *path;
};

static struct list watchers = LIST_INIT(watchers);

static int compare_folders(const void *a, const void *b)
{
    return ((const struct watched_folder *)a)->descriptor - ((const struct watched_folder *)b)->descriptor;
}

static struct watched_folder *find_folder(const struct watcher *watcher, int descriptor)
{
    const struct watched_folder wanted = {.descriptor = descriptor};
    void *node = descriptor < 0 ? NULL : tfind(&wanted, &watcher->folders_by_descriptor, compare_folders);

    return node ? *(struct watched_folder **)node : NULL;
}

static void forget_folder(struct watcher *watcher, struct watched_folder *folder)
{
    tdelete(folder, &watcher->folders_by_descriptor, compare_folders);
    list_remove(&folder->link);
    free(folder->path);
    free(folder);
}

static int watch_folder(struct watcher *watcher, const char *path)
{
    int descriptor = inotify_add_watch(watcher->fd, path, WATCHED);

    if (descriptor < 0 && errno == ENOSPC)
        return error_set(
            &watcher->failure, -EMFILE,
            "cannot watch '%s': too many directories are watched for fs.inotify.max_user_watches", path);
    if (descriptor < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : error_errno(&watcher->failure, "watch '%s'", path);

    struct watched_folder *folder = find_folder(watcher, descriptor);
    if (folder) {
        free(folder->path);
    } else {
        folder = xmalloc(sizeof *folder);
        folder->descriptor = descriptor;
        list_append(&watcher->folders, &folder->link);
        if (!tsearch(folder, &watcher->folders_by_descriptor, compare_folders))
            abort();
    }
    folder->path = xstrdup(path);
    return 0;
}

static void add_event(struct watcher *watcher, enum file_change change, const char *path)
{
    _auto_buffer_ struct buffer entry = {0}, event = {0};
    const char *name = path + strlen(watcher->root);
    struct error ignored;

    if (watcher->with_entries && change != FILE_REMOVED && change != FILE_RENAMED)
        entry_describe(path, &entry, &ignored);
    name += *name == '/';
    file_event_encode(&event, &(struct file_event){change, *name ? name : ".", buffer_cursor(&entry)});
    buffer_add_blob(&watcher->events, buffer_cursor(&event));
}

/* A new folder may have been filled before we got to watch it, so what it holds is reported as made. */
static void watch_tree(struct watcher *watcher, const char *folder, bool report_contents)
{
    _auto_(walk_free) struct walk walk = {0};

    if (watch_folder(watcher, folder) < 0 || !watcher->recursive || walk_start(&walk, folder) < 0)
        return;
    for (int step; (step = walk_next(&walk)) > WALK_END;) {
        if (step != WALK_LEFT && report_contents)
            add_event(watcher, FILE_CREATED, buffer_text(&walk.path));
        if (step != WALK_FOLDER)
            continue;
        if (watch_folder(watcher, buffer_text(&walk.path)) < 0)
            return;
        walk_enter(&walk);
    }
}

static void unwatch_tree(struct watcher *watcher, const char *path)
{
    list_for_each (struct watched_folder, folder, &watcher->folders, link) {
        const char *rest = text_after(folder->path, path);

        if (rest && (*rest == '\0' || *rest == '/'))
            inotify_rm_watch(watcher->fd, folder->descriptor);
    }
}

static void note_change(struct watcher *watcher, uint32_t mask, const char *path)
{
    if (mask & (IN_CREATE | IN_MOVED_TO))
        add_event(watcher, FILE_CREATED, path);
    else if (mask & IN_MODIFY)
        add_event(watcher, FILE_WRITTEN, path);
    else if (mask & (IN_DELETE | IN_DELETE_SELF))
        add_event(watcher, FILE_REMOVED, path);
    else if (mask & IN_MOVED_FROM)
        add_event(watcher, FILE_RENAMED, path);
    else if (mask & IN_ATTRIB)
        add_event(watcher, FILE_CHMODDED, path);

    if (watcher->recursive && (mask & IN_ISDIR) && (mask & (IN_CREATE | IN_MOVED_TO)))
        watch_tree(watcher, path, mask & IN_CREATE);
    if (watcher->recursive && (mask & IN_ISDIR) && (mask & IN_MOVED_FROM))
        unwatch_tree(watcher, path);
}

static void handle_event(struct watcher *watcher, const struct inotify_event *event, const char *name)
{
    struct watched_folder *folder = find_folder(watcher, event->wd);

    if (event->mask & IN_Q_OVERFLOW)
        error_write(&watcher->failure, -ENOBUFS,
                    "changes under '%s' were lost: read them sooner, and watch again", watcher->root);
    if (!folder)
        return;
    if (event->mask & IN_IGNORED) {
        forget_folder(watcher, folder);
        return;
    }
    /* What happens to a subfolder itself is reported by its parent too. */
    if (!*name && !text_equal(folder->path, watcher->root))
        return;

    _auto_free_ char *path = xasprintf("%s%s%s", folder->path, *name && folder->path[1] ? "/" : "", name);
    note_change(watcher, event->mask, path);
}

static bool takes_events(const struct watcher *watcher)
{
    return watcher->failure.code == 0 && watcher->events.size < EVENTS_SIZE_MAX;
}

static void collect(struct watcher *watcher)
{
    char bytes[8 * KIB];

    for (ssize_t n; takes_events(watcher) && (n = read(watcher->fd, bytes, sizeof bytes)) > 0;) {
        struct cursor unread = cursor_of(bytes, (size_t)n), name;
        struct inotify_event event;

        while (cursor_copy(&unread, &event, sizeof event) && cursor_slice(&unread, event.len, &name))
            handle_event(watcher, &event, name.size > 0 ? (const char *)name.data : "");
    }
}

void watchers_collect(void)
{
    list_for_each (struct watcher, watcher, &watchers, link)
        collect(watcher);
}

void watchers_step(void)
{
    list_for_each (struct watcher, watcher, &watchers, link)
        if (takes_events(watcher) && loop_ready(watcher->fd, POLLIN))
            collect(watcher);
}

int watcher_new(const struct file_target *target, struct watcher **ret, struct error *err)
{
    const char *root = buffer_text(&target->path);
    int r = entry_require_folder(root, err);

    if (r < 0)
        return r;

    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0 && errno == EMFILE)
        return error_set(err, -EMFILE,
                         "cannot watch '%s': the sandbox has too many watchers for "
                         "fs.inotify.max_user_instances; stop some",
                         root);
    if (fd < 0)
        return error_errno(err, "watch '%s'", root);

    _auto_(watcher_free) struct watcher *watcher = xcalloc(1, sizeof *watcher);
    watcher->name = xstrdup(target->request.name);
    watcher->root = xstrdup(root);
    watcher->fd = fd;
    list_init(&watcher->folders);
    watcher->recursive = target->request.recursive;
    watcher->with_entries = target->request.with_entries;
    list_append(&watchers, &watcher->link);

    watch_tree(watcher, root, false);
    if (watcher->failure.code < 0) {
        *err = watcher->failure;
        return err->code;
    }
    *ret = take_pointer(&watcher);
    return 0;
}

void watcher_free(struct watcher **pointer)
{
    struct watcher *watcher = take_pointer(pointer);

    if (!watcher)
        return;
    list_remove(&watcher->link);
    list_for_each (struct watched_folder, folder, &watcher->folders, link)
        forget_folder(watcher, folder);
    buffer_free(&watcher->events);
    close(watcher->fd);
    free(watcher->root);
    free(watcher->name);
    free(watcher);
}

struct watcher *watcher_find(const char *name)
{
    list_for_each (struct watcher, watcher, &watchers, link)
        if (*name && text_equal(watcher->name, name))
            return watcher;
    return NULL;
}
