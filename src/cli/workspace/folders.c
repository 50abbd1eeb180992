#include "cli/workspace/folders.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/client/share.h"
#include "cli/workspace/upload.h"

#include <fcntl.h>
#include <time.h>

void folders_free(struct folders *folders)
{
    for (size_t i = 0; i < folders->count; i++)
        if (folders->items[i].path) {
            free(folders->items[i].path);
            free(folders->items[i].why_copied);
            close_fd(&folders->items[i].fd);
        }
    workspace_free(&folders->record);
}

static int open_one(struct folder *folder, struct stat *st, struct error *err)
{
    if ((folder->path = realpath(folder->given, NULL)) &&
        (folder->fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) >= 0 &&
        fstat(folder->fd, st) == 0)
        return 0;
    if (errno == ENOENT || errno == ENOTDIR)
        return error_set(err, -ENOENT, "there is no folder \"%s\": name one that exists on this machine",
                         folder->given);
    return error_set(err, -EACCES, "cannot open the folder %s (%s): name one that you may read",
                     folder->given, strerror(errno));
}

int folders_open(struct folders *folders, struct error *err)
{
    for (struct folder *folder = folders->items; folder < folders->items + folders->count; folder++) {
        struct stat st;

        if (open_one(folder, &st, err) < 0)
            return err->code;
        if (folder->access == FOLDER_PRIVATE)
            folders->record = (struct workspace){
                .folder = xstrdup(folder->path), .inode = st.st_ino, .known = json_object()};
    }
    return 0;
}

static int mount_one(const struct folder *folder, const struct endpoint *server, json_t *metadata,
                     struct error *err)
{
    enum share_mode mode = folder->access == FOLDER_PRIVATE     ? SHARE_COPY_ON_WRITE
                           : folder->access == FOLDER_READ_ONLY ? SHARE_READ_ONLY
                                                                : SHARE_IN_PLACE;

    return share_folder(server, json_string_value(json_object_get(metadata, "hutch.isolation")), folder->fd,
                        mode, folder->guest_path, metadata, err);
}

static int choose_copy(struct folder *folder, const char *why, struct error *err)
{
    if (folder->access == FOLDER_IN_PLACE)
        return error_set(err, -EOPNOTSUPP, "%s needs a mount, but %s can only be copied (%s): %s",
                         text_equal(folder->guest_path, WORKSPACE_PATH) ? "--write" : "--mount without :ro",
                         folder->given, why,
                         text_equal(folder->guest_path, WORKSPACE_PATH)
                             ? "leave it out, and use \"hutch apply\" afterwards"
                             : "add :ro");
    folder->why_copied = xstrdup(why);
    return 0;
}

int folders_share(struct folders *folders, const struct endpoint *server, json_t *metadata, struct error *err)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    folders->record.began_ns = nanoseconds_of(now);
    if (folders_have_workspace(folders) && !workspaces_folder(err))
        return err->code;
    for (struct folder *folder = folders->items; folder < folders->items + folders->count; folder++) {
        struct error why;
        int r = folders->must_copy ? error_set(&why, -EOPNOTSUPP, "--copy was given")
                                   : mount_one(folder, server, metadata, &why);

        if (r < 0 && r != -EOPNOTSUPP)
            return error_set(err, r, "cannot share %s: %s", folder->given, why.message);
        if (r < 0 && (r = choose_copy(folder, why.message, err)) < 0)
            return r;
    }
    return 0;
}

/* What the changes are later told from. It shares its blocks with the sandbox. */
static int save_baseline(const struct remote_sandbox *sandbox, struct workspace *record, struct error *err)
{
    _auto_json_ json_t *snapshot = NULL;

    if (remote_sandbox_control(sandbox, "POST", "/snapshots", json_pack("{sb}", "memory", false), &snapshot,
                               err) < 0) {
        error_prepend(err, "cannot take the snapshot that a copy's changes are told from");
        return err->code;
    }
    record->baseline = xstrdup(reply_text(snapshot, "snapshotID"));
    return 0;
}

static int copy_one(const struct folder *folder, const struct remote_sandbox *sandbox,
                    struct workspace *record, struct error *err)
{
    bool is_workspace = folder->access == FOLDER_PRIVATE;

    cli_fail("copying %s%s (%s)", folder->given, is_workspace ? ", without what git ignores" : "",
             folder->why_copied);
    if (upload_folder(sandbox, folder->path, folder->guest_path,
                      is_workspace ? UPLOAD_PROJECT : UPLOAD_READ_ONLY, err) < 0)
        return err->code;
    return is_workspace ? save_baseline(sandbox, record, err) : 0;
}

int folders_settle(struct folders *folders, const struct remote_sandbox *sandbox, struct error *err)
{
    for (const struct folder *folder = folders->items; folder < folders->items + folders->count; folder++) {
        if (folder->why_copied && copy_one(folder, sandbox, &folders->record, err) < 0)
            return err->code;
        if (folder->access == FOLDER_PRIVATE && workspace_save(sandbox, &folders->record, err) < 0)
            return err->code;
    }
    return 0;
}
