#include "guest/entry.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "guest/as_user.h"
#include "guest/metadata.h"
#include "guest/watcher.h"

#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>

#define FOLDER_SIZE 4096

struct id_name {
    unsigned id;
    int64_t found_at_ms;
    char text[64];
};

int file_target_decode(struct cursor payload, struct file_target *ret, struct error *err)
{
    if (!file_request_decode(payload, &ret->request))
        return malformed_request(err);

    int r = user_find(ret->request.user, &ret->user, err);
    if (r == 0)
        user_resolve_path(&ret->user, ret->request.path, &ret->path);
    return r;
}

void file_target_free(struct file_target *target)
{
    buffer_free(&target->path);
}

/* A listing asks for the same name over and over, and each lookup reads a file. */
static const char *name_of(unsigned id, bool is_group)
{
    static struct id_name last[2];
    struct id_name *name = &last[is_group];
    int64_t now_ms = clock_monotonic_ms();

    if (name->text[0] && name->id == id && name->found_at_ms == now_ms)
        return name->text;

    const struct group *group = is_group && accounts_are_readable ? getgrgid(id) : NULL;
    const struct passwd *user = is_group || !accounts_are_readable ? NULL : getpwuid(id);
    if ((!group && !user) ||
        !text_copy(name->text, sizeof name->text, group ? group->gr_name : user->pw_name))
        snprintf(name->text, sizeof name->text, "%u", id);
    name->id = id;
    name->found_at_ms = now_ms;
    return name->text;
}

static int not_found(const char *path, struct error *err)
{
    if (errno == ENOENT || errno == ENOTDIR)
        return error_set(err, -ENOENT, "path '%s' does not exist", path);
    return error_errno(err, "look at '%s'", path);
}

static uint64_t milliseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_nsec / 1000000;
}

int entry_describe(const char *path, struct buffer *out, struct error *err)
{
    _auto_buffer_ struct buffer metadata = {0};
    _auto_free_ char *resolved = NULL;
    char link_text[PATH_MAX];
    ssize_t link_size = 0;
    struct stat st, target;

    if (lstat(path, &st) < 0)
        return not_found(path, err);
    if (S_ISLNK(st.st_mode)) {
        link_size = readlink(path, link_text, sizeof link_text - 1);
        resolved = realpath(path, NULL);
        if (stat(path, &target) == 0)
            st = target;
    }
    link_text[MAX_OF(link_size, 0)] = '\0';
    metadata_read(path, &metadata);

    file_entry_encode(
        out, &(struct file_entry){
                 .path = path,
                 .owner = name_of(st.st_uid, false),
                 .group = name_of(st.st_gid, true),
                 .link_text = link_text,
                 .link_target = resolved ? resolved : link_text,
                 .metadata = buffer_cursor(&metadata),
                 /* btrfs says 0 for an empty folder, and clients expect what ext4 says. */
                 .size = (uint64_t)(S_ISDIR(st.st_mode) ? MAX_OF(st.st_size, FOLDER_SIZE) : st.st_size),
                 .modified_ms = milliseconds(st.st_mtim),
                 .mode = st.st_mode,
                 .uid = st.st_uid,
                 .gid = st.st_gid,
                 .accessed_ms = milliseconds(st.st_atim),
                 .changed_ms = milliseconds(st.st_ctim),
             });
    return 0;
}

int entry_send(struct call *call, const char *path, struct error *err)
{
    _auto_buffer_ struct buffer entry = {0};
    int r = entry_describe(path, &entry, err);

    if (r < 0)
        return r;
    call_send(call, DATA_ENTRY, buffer_cursor(&entry));
    return CALL_DONE;
}

int entry_require_folder(const char *path, struct error *err)
{
    struct stat st;

    if (stat(path, &st) < 0)
        return not_found(path, err);
    return S_ISDIR(st.st_mode) ? 0 : error_set(err, -ENOTDIR, "path '%s' is not a directory", path);
}

int make_folder(const char *path, const struct user *owner, struct error *err)
{
    if (as_root_or(owner, mkdir(path, 0755)) < 0 || lchown(path, owner->uid, owner->gid) < 0)
        return error_errno(err, "make the directory '%s'", path);
    /* A recursive watcher must cover it before anything is put inside. */
    watchers_collect();
    return 0;
}

int make_parents(const char *path, const struct user *owner, struct error *err)
{
    _auto_free_ char *parent = xstrdup(path);

    for (char *slash = parent; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';

        int r = entry_require_folder(parent, err);
        if (r == -ENOENT && (r = make_folder(parent, owner, err)) == -EEXIST &&
            (r = entry_require_folder(parent, err)) == -ENOENT)
            r = error_set(err, -ENOTDIR, "path '%s' is a symlink to nothing", parent);
        if (r < 0)
            return r;
    }
    return 0;
}
