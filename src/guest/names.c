/* Operations on one name: stat, make a folder, move. */
#include "guest/as_user.h"
#include "guest/entry.h"
#include "guest/metadata.h"
#include "guest/operations.h"

#include <stdio.h>
#include <sys/stat.h>

static int stat_open(struct call *call, struct cursor payload, struct error *err)
{
    _auto_(file_target_free) struct file_target target = {0};
    int r = file_target_decode(payload, &target, err);

    return r < 0 ? r : entry_send(call, buffer_text(&target.path), err);
}

static int make_dir_open(struct call *call, struct cursor payload, struct error *err)
{
    _auto_(file_target_free) struct file_target target = {0};
    int r = file_target_decode(payload, &target, err);

    if (r < 0)
        return r;

    const char *path = buffer_text(&target.path);
    if ((r = make_parents(path, &target.user, err)) == 0 && (r = make_folder(path, &target.user, err)) == 0)
        return entry_send(call, path, err);
    if (r != -EEXIST)
        return r;
    if (entry_require_folder(path, err) < 0)
        return error_set(err, -ENOTDIR, "path '%s' already exists but is not a directory", path);
    return error_set(err, -EEXIST, "directory '%s' already exists", path);
}

static int move_open(struct call *call, struct cursor payload, struct error *err)
{
    _auto_(file_target_free) struct file_target source = {0};
    _auto_buffer_ struct buffer destination = {0};
    struct stat st;
    int r = file_target_decode(payload, &source, err);

    if (r < 0)
        return r;
    user_resolve_path(&source.user, source.request.name, &destination);

    const char *from = buffer_text(&source.path), *to = buffer_text(&destination);
    if (lstat(from, &st) < 0 && (errno == ENOENT || errno == ENOTDIR))
        return error_set(err, -ENOENT, "source '%s' does not exist", from);
    if ((r = make_parents(to, &source.user, err)) < 0)
        return r;
    if (as_root_or(&source.user, rename(from, to)) == 0) {
        metadata_follow(from, to);
        return entry_send(call, to, err);
    }
    if (errno == EXDEV)
        return error_set(err, -EXDEV, "cannot move '%s' to '%s', which is on another filesystem: run mv",
                         from, to);
    return error_errno(err, "move '%s' to '%s'", from, to);
}

const struct operation stat_operation = {.state_size = sizeof(struct call), .open = stat_open};
const struct operation make_dir_operation = {.state_size = sizeof(struct call), .open = make_dir_open};
const struct operation move_operation = {.state_size = sizeof(struct call), .open = move_open};
