#include "images/site/view.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#define LINKS_MAX 40
#define RESOLVED_LENGTH_MAX 512

int view_open(const char *folder, struct error *err)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 ? error_errno(err, "open the folder \"%s\"", folder) : fd;
}

int view_open_exactly(int top, const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)flags | O_NOFOLLOW | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    long fd = syscall(SYS_openat2, top, *path ? path : ".", &how, sizeof how);

    return fd < 0 ? -errno : (int)fd;
}

int view_stat(int top, const char *path, struct stat *ret)
{
    _auto_close_ int fd = view_open_exactly(top, path, O_PATH);

    *ret = (struct stat){0};
    return fd < 0 ? fd : fstat(fd, ret) < 0 ? -errno : 0;
}

static void drop_last_name(struct buffer *path)
{
    const char *slash = strrchr(buffer_text(path), '/');

    buffer_truncate(path, slash ? (size_t)(slash - buffer_text(path)) : 0);
}

/* `done` ends in a symlink. Its target goes before what is left to do. */
static bool follow(int top, struct buffer *done, struct buffer *left)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(top, buffer_text(done), target, sizeof target);

    if (length <= 0 || left->size > PATH_MAX)
        return false;

    _auto_free_ char *after = buffer_take_text(left);
    buffer_printf(left, "%.*s/%s", (int)length, target, after);
    drop_last_name(done);
    if (*target == '/')
        buffer_truncate(done, 0);
    return true;
}

char *view_resolve(int top, const char *path, bool follow_last)
{
    _auto_buffer_ struct buffer done = {0}, left = {0};
    bool is_missing = false;
    int links = 0;

    buffer_add_text(&left, path);
    while (left.size > 0) {
        size_t length = strcspn(buffer_text(&left), "/");
        _auto_free_ char *name = xmemdup(left.data, length);
        struct stat status;

        buffer_drop_front(&left, length + strspn(buffer_text(&left) + length, "/"));
        if (!*name || text_equal(name, "."))
            continue;
        if (text_equal(name, "..")) {
            if (is_missing)
                return NULL;
            drop_last_name(&done);
            continue;
        }
        buffer_printf(&done, "%s%s", done.size > 0 ? "/" : "", name);

        int r = view_stat(top, buffer_text(&done), &status);
        is_missing = r == -ENOENT;
        if ((r < 0 && !is_missing) || done.size > RESOLVED_LENGTH_MAX || length > NAME_MAX)
            return NULL;
        if (S_ISLNK(status.st_mode) && (left.size > 0 || follow_last)) {
            if (++links > LINKS_MAX || !follow(top, &done, &left))
                return NULL;
        } else if (!is_missing && left.size > 0 && !S_ISDIR(status.st_mode)) {
            return NULL;
        }
    }
    return xstrdup(buffer_text(&done));
}

bool view_has_folder(int top, const char *path)
{
    _auto_free_ char *real = view_resolve(top, path, true);
    struct stat status;

    return real && view_stat(top, real, &status) == 0 && S_ISDIR(status.st_mode);
}

bool view_read(int top, const char *path, struct buffer *out)
{
    _auto_free_ char *real = view_resolve(top, path, true);
    size_t size_before = out->size;
    struct stat status;

    if (!real || view_stat(top, real, &status) < 0 || !S_ISREG(status.st_mode) ||
        (uint64_t)status.st_size > VIEW_FILE_SIZE_MAX)
        return false;

    _auto_close_ int fd = view_open_exactly(top, real, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd >= 0 && fd_read_all(fd, VIEW_FILE_SIZE_MAX, out) == 0)
        return true;
    buffer_truncate(out, size_before);
    return false;
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

int view_walk_start(struct view_walk *walk, const char *folder, struct error *err)
{
    walk->top = xasprintf("%s/.", folder);
    if (!*folder || access(walk->top, F_OK) < 0 ||
        !(walk->fts = fts_open((char *[]){walk->top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, compare_names)))
        return error_errno(err, "list the folder \"%s\"", folder);
    return 0;
}

FTSENT *view_walk_next(struct view_walk *walk, const char **ret_path)
{
    for (FTSENT *entry; (entry = fts_read(walk->fts));) {
        if (entry->fts_level > FTS_ROOTLEVEL) {
            *ret_path = entry->fts_path + strlen(walk->top) + 1;
            return entry;
        }
    }
    return NULL;
}

void view_walk_end(struct view_walk *walk)
{
    if (walk->fts)
        fts_close(walk->fts);
    free(walk->top);
}
