/*
 * The guest chooses every name, type and link text here, and an earlier copy may have planted symlinks. So
 * each step takes one checked name, relative to an open folder, and never follows a symlink.
 */
#include "cli/client/copy.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/client/console.h"
#include "cli/client/path.h"
#include "cli/client/remote_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#define LISTINGS_SIZE_MAX (256 * MIB)

struct download {
    const struct remote_sandbox *sandbox;
    struct copy_counts *counts;
    unsigned depth;
    size_t listings_size; /* of the folders that are being copied */
};

struct place {
    int folder_fd;
    const char *name;
    const char *path; /* for messages */
};

static int failed_at(const struct download *download, const char *from, struct error *err)
{
    error_prepend(err, "cannot copy %s:%s", download->sandbox->id, from);
    return err->code;
}

/* Removing what is in the way keeps a write from going through a symlink or a hard link. Folders stay. */
static int clear_place(const struct place *to, struct error *err)
{
    if (unlinkat(to->folder_fd, to->name, 0) < 0 && errno != ENOENT)
        return error_errno(err, "replace %s", to->path);
    return 0;
}

static int store_content(struct download *download, struct http_client *call, int fd, struct error *err)
{
    struct cursor piece;
    int r;

    while ((r = http_read_body(&call->reader, &piece, err)) > 0) {
        if (fd == STDOUT_FILENO)
            r = console_write(fd, piece, err);
        else if ((r = fd_write_all(fd, piece.data, piece.size)) < 0)
            r = error_system(err, r, "write the copy");
        if (r < 0)
            return r;
        download->counts->bytes += (json_int_t)piece.size;
    }
    download->counts->files++;
    return r;
}

static int fetch_to_fd(struct download *download, const char *from, int fd, struct error *err)
{
    _auto_call_ struct http_client *call = NULL;

    if (remote_files_begin_read(download->sandbox, from, &call, err) < 0 ||
        store_content(download, call, fd, err) < 0)
        return failed_at(download, from, err);
    return 0;
}

static int fetch_file(struct download *download, const char *from, mode_t permissions, const struct place *to,
                      struct error *err)
{
    _auto_call_ struct http_client *call = NULL;

    if (remote_files_begin_read(download->sandbox, from, &call, err) < 0)
        return failed_at(download, from, err);
    if (clear_place(to, err) < 0)
        return err->code;

    _auto_close_ int fd =
        openat(to->folder_fd, to->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions);
    if (fd < 0)
        return error_errno(err, "create %s", to->path);
    if (store_content(download, call, fd, err) < 0) {
        unlinkat(to->folder_fd, to->name, 0); /* Half a file must not pass for the whole. */
        return failed_at(download, from, err);
    }
    return 0;
}

static int make_symlink(struct download *download, const char *text, const struct place *to,
                        struct error *err)
{
    if (clear_place(to, err) < 0)
        return err->code;
    if (symlinkat(text, to->folder_fd, to->name) < 0)
        return error_errno(err, "make the symlink %s", to->path);
    download->counts->symlinks++;
    return 0;
}

static int make_folder(const struct place *to, mode_t permissions, struct error *err)
{
    struct stat st;

    if (fstatat(to->folder_fd, to->name, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(st.st_mode) &&
        clear_place(to, err) < 0)
        return err->code;
    if (mkdirat(to->folder_fd, to->name, permissions | 0700) < 0 && errno != EEXIST)
        return error_errno(err, "make the folder %s", to->path);

    int fd = openat(to->folder_fd, to->name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? error_errno(err, "copy a folder to %s", to->path) : fd;
}

static int fetch_any(struct download *download, const char *from, const struct remote_entry *entry,
                     const struct place *to, struct error *err);

static int fetch_children(struct download *download, const char *from, struct remote_listing *listing,
                          int folder_fd, const char *folder_path, struct error *err)
{
    for (;;) {
        _auto_entry_ struct remote_entry child = {0};
        int r = remote_listing_next(listing, &child, err);
        const char *name = buffer_text(&child.name);

        if (r > 0 && !path_is_plain_name(name))
            r = error_set(err, -EPROTO, "the sandbox lists \"%s\", which is not a file name", name);
        if (r <= 0)
            return r < 0 ? failed_at(download, from, err) : 0;

        _auto_free_ char *child_from = path_join(from, name);
        _auto_free_ char *child_path = path_join(folder_path, name);
        if ((r = fetch_any(download, child_from, &child, &(struct place){folder_fd, name, child_path}, err)) <
            0)
            return r;
    }
}

static int fetch_folder(struct download *download, const char *from, mode_t permissions,
                        const struct place *to, struct error *err)
{
    _auto_(remote_listing_free) struct remote_listing listing = {0};

    if (copy_check_depth(download->depth, err) < 0)
        return err->code;
    if (remote_files_list(download->sandbox, from, LISTINGS_SIZE_MAX - download->listings_size, &listing,
                          err) < 0)
        return failed_at(download, from, err);

    _auto_close_ int fd = make_folder(to, permissions, err);
    if (fd < 0)
        return fd;
    download->counts->folders++;

    struct download inner = *download;
    inner.depth++;
    inner.listings_size += listing.text.size;
    return fetch_children(&inner, from, &listing, fd, to->path, err);
}

static int fetch_any(struct download *download, const char *from, const struct remote_entry *entry,
                     const struct place *to, struct error *err)
{
    if (entry->is_symlink)
        return make_symlink(download, buffer_text(&entry->link_text), to, err);
    if (entry->is_folder)
        return fetch_folder(download, from, entry->permissions, to, err);
    if (entry->is_file)
        return fetch_file(download, from, entry->permissions, to, err);
    cli_fail("skipped %s:%s: it is not a file, folder or symlink", download->sandbox->id, from);
    download->counts->skipped++;
    return 0;
}

/* A device or pipe that the user names, such as /dev/null, is written to and not replaced. */
static int fetch_to_special(struct download *download, const char *from, const char *path, struct error *err)
{
    _auto_close_ int fd = open(path, O_WRONLY | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);

    return fd < 0 ? error_errno(err, "open %s", path) : fetch_to_fd(download, from, fd, err);
}

int copy_out(const struct remote_sandbox *sandbox, const char *source, const char *destination,
             struct copy_counts *counts, struct error *err)
{
    struct download download = {.sandbox = sandbox, .counts = counts};
    _auto_entry_ struct remote_entry entry = {0};
    struct stat st;

    if (text_equal(destination, "-"))
        return fetch_to_fd(&download, source, STDOUT_FILENO, err);
    if (remote_files_stat(sandbox, source, &entry, err) < 0)
        return failed_at(&download, source, err);
    if (path_means_folder(source) && !entry.is_folder)
        return error_set(err, -ENOTDIR, "cannot copy %s:%s: it is not a folder", sandbox->id, source);
    entry.is_symlink &= !path_means_folder(source);

    bool exists = lstat(destination, &st) == 0;
    if (exists && S_ISLNK(st.st_mode))
        return error_set(err, -ELOOP,
                         "%s is a symlink: remove it, or add a slash to copy into where it leads",
                         destination);
    if (exists && !S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
        return fetch_to_special(&download, source, destination, err);

    /* The first name comes from the user's own words, never from the guest's. */
    bool into_folder = exists ? S_ISDIR(st.st_mode) : path_means_folder(destination) && !entry.is_folder;
    _auto_free_ char *folder = into_folder ? xstrdup(destination) : path_parent(destination);
    _auto_free_ char *name = path_name(into_folder ? source : destination);
    _auto_free_ char *path = path_join(destination, into_folder ? name : ".");

    _auto_close_ int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder_fd < 0)
        return error_errno(err, "open the folder %s", folder);
    return fetch_any(&download, source, &entry, &(struct place){folder_fd, name, path}, err);
}
