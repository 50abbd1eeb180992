#include "cli/workspace/write_back.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "cli/client/signals.h"

#include <fcntl.h>
#include <stdio.h>

#define DRAFT_PREFIX ".hutch-"

struct writing {
    const struct application *application;
    char **drafts; /* for each change: the path of its new file, until that is in place */
    mode_t umask;
};

static void writing_free(struct writing *self)
{
    for (size_t i = 0; i < self->application->changes->count; i++) {
        _auto_free_ char *draft = self->drafts[i];
        _auto_close_ int fd = draft ? host_open_parent(self->application->root_fd, draft, false) : -1;

        if (fd >= 0)
            unlinkat(fd, last_name_of(draft), 0);
    }
    free(self->drafts);
}

/* A patch shows only the right to execute, so the sandbox widens nothing else. No setuid bit survives. */
static mode_t choose_mode(const struct writing *self, mode_t wanted, mode_t old)
{
    if (!S_ISREG(old))
        return ((wanted & (wanted & S_IXUSR ? 0775 : 0664)) | 0600) & ~self->umask;
    if ((old & S_IXUSR) == (wanted & S_IXUSR))
        return old & 0777;
    return (old & 0666) | (wanted & S_IXUSR ? S_IXUSR | (old & 0444) >> 2 : 0);
}

/* The deepest folder on the way that is there already. It is on the filesystem of the file's place. */
static int open_nearest(int root_fd, char *path)
{
    int fd;

    while ((fd = host_open_parent(root_fd, path, false)) < 0 && strchr(path, '/'))
        *strrchr(path, '/') = '\0';
    path[last_name_of(path) - path] = '\0';
    return fd;
}

static int write_draft(struct writing *self, size_t i)
{
    const struct change *change = &self->application->changes->items[i];
    const struct stat *old = &self->application->verdicts[i].file.st;
    _auto_free_ char *folder = xstrdup(change->path);
    _auto_close_ int folder_fd = open_nearest(self->application->root_fd, folder), fd = -1;
    struct cursor bytes = change->after.bytes;
    struct stat owner = *old;
    char random[17];

    if (folder_fd < 0 || (!old->st_mode && fstat(folder_fd, &owner) < 0))
        return -errno;
    random_name(random, sizeof random);
    self->drafts[i] = xasprintf("%s" DRAFT_PREFIX "%s", folder, random);

    const char *name = last_name_of(self->drafts[i]);
    if (S_ISLNK(change->after.mode)) {
        _auto_free_ char *text = xmemdup(bytes.data, bytes.size);

        return symlinkat(text, folder_fd, name) < 0 ? -errno : host_give_away(folder_fd, name, &owner);
    }
    if ((fd = openat(folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0)
        return -errno;

    int r = fd_write_all(fd, bytes.data, bytes.size) ?: host_give_away(fd, "", &owner);
    /* Only what replaces a file is worth a wait: after a power loss, a new one can be applied again. */
    if (r == 0 && (fchmod(fd, choose_mode(self, change->after.mode, old->st_mode)) < 0 ||
                   (old->st_mode && fsync(fd) < 0)))
        return -errno;
    return r;
}

/* Somebody may have saved the file while the drafts were written. */
static int check_unchanged(int folder_fd, const char *name, const struct stat *seen)
{
    struct stat now;

    if (fstatat(folder_fd, name, &now, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -errno;
    return now.st_ino == seen->st_ino &&
                   (S_ISDIR(now.st_mode) || (now.st_size == seen->st_size &&
                                             nanoseconds_of(now.st_mtim) == nanoseconds_of(seen->st_mtim)))
               ? 0
               : -ESTALE;
}

static int remove_old(const struct writing *self, size_t i)
{
    const struct change *change = &self->application->changes->items[i];
    const struct stat *old = &self->application->verdicts[i].file.st;
    const char *name = last_name_of(change->path);

    if (!old->st_mode || (self->drafts[i] && !S_ISDIR(old->st_mode)))
        return 0;

    _auto_close_ int fd = host_open_parent(self->application->root_fd, change->path, false);
    int r = fd < 0 ? fd : check_unchanged(fd, name, old);
    return r == 0 && unlinkat(fd, name, S_ISDIR(old->st_mode) ? AT_REMOVEDIR : 0) < 0 ? -errno : r;
}

static int place_new(struct writing *self, size_t i)
{
    const struct change *change = &self->application->changes->items[i];
    int root_fd = self->application->root_fd;

    if (S_ISDIR(change->after.mode)) {
        _auto_free_ char *inside = xasprintf("%s/", change->path);
        _auto_close_ int made_fd = host_open_parent(root_fd, inside, true);

        return MIN_OF(made_fd, 0);
    }

    const char *name = last_name_of(change->path);
    _auto_close_ int from_fd = host_open_parent(root_fd, self->drafts[i], false);
    _auto_close_ int to_fd = host_open_parent(root_fd, change->path, true);
    int r = from_fd < 0 ? from_fd
            : to_fd < 0 ? to_fd
                        : check_unchanged(to_fd, name, &self->application->verdicts[i].file.st);
    if (r == 0 && renameat(from_fd, last_name_of(self->drafts[i]), to_fd, name) < 0)
        return -errno;
    if (r == 0)
        free(take_pointer(&self->drafts[i]));
    return r;
}

static void note(const struct application *application, size_t i, const struct version *version)
{
    _auto_json_ json_t *key = json_text(application->changes->items[i].path);

    json_object_set_new(application->record->known, json_string_value(key),
                        json_string(fingerprint_of(version).text));
}

static int fail(const struct change *change, int code, const char *outcome, struct error *err)
{
    return error_set(err, code, "cannot write %.200s: %s; %s", change->path,
                     code == -ESTALE ? "it was changed just now" : strerror(-code), outcome);
}

static int write_drafts(struct writing *self, struct error *err)
{
    const struct changes *changes = self->application->changes;

    for (size_t i = 0; i < changes->count; i++) {
        mode_t mode = changes->items[i].after.mode;

        if (self->application->verdicts[i].kind != VERDICT_WRITE || !mode || S_ISDIR(mode))
            continue;

        int r = signals_have_come() ? -EINTR : write_draft(self, i);
        if (r < 0)
            return fail(&changes->items[i], r, "nothing was applied", err);
    }
    return 0;
}

int write_back(const struct application *application, struct error *err)
{
    static const char outcome[] = "a part was applied, and the same call applies the rest";
    const struct changes *changes = application->changes;
    _auto_(writing_free) struct writing self = {application, xcalloc(changes->count + 1, sizeof(char *)),
                                                umask(0)};
    int r;

    umask(self.umask);
    if (write_drafts(&self, err) < 0)
        return err->code;
    for (size_t i = changes->count; i-- > 0;) {
        if (application->verdicts[i].kind != VERDICT_WRITE)
            continue;
        if ((r = remove_old(&self, i)) < 0)
            return fail(&changes->items[i], r, outcome, err);
        if (!self.drafts[i] || S_ISDIR(application->verdicts[i].file.st.st_mode))
            note(application, i, &(struct version){.bytes = cursor_of_string("")});
    }
    for (size_t i = 0; i < changes->count; i++) {
        if (application->verdicts[i].kind != VERDICT_WRITE || !changes->items[i].after.mode)
            continue;
        if ((r = place_new(&self, i)) < 0)
            return fail(&changes->items[i], r, outcome, err);
        note(application, i, &changes->items[i].after);
    }
    return 0;
}
