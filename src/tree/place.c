#include "tree/place.h"

#include "base/memory.h"
#include "base/text.h"
#include "tree/path.h"
#include "tree/remove.h"

#include <fcntl.h>

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static int set_time(int fd, struct timespec mtime)
{
    return futimens(fd, (struct timespec[]){mtime, mtime});
}

static void leave_folder(struct placer *placer)
{
    struct stat st;

    /* In an overlay, even setting the same time would copy the folder up. */
    if (placer->folder_fd >= 0 && fstat(placer->folder_fd, &st) == 0 &&
        memcmp(&st.st_mtim, &placer->folder_mtime, sizeof st.st_mtim) != 0)
        set_time(placer->folder_fd, placer->folder_mtime);
    close_fd(&placer->folder_fd);
}

static int make_missing_folder(struct placer *placer, int parent_fd, const char *name, struct error *err)
{
    struct stat parent;
    int r = budget_spend(&placer->budget, 0, err) ?: budget_claim_disk(&placer->budget, parent_fd, 0, err);

    if (r < 0)
        return r;
    if (fstat(parent_fd, &parent) < 0 || mkdirat(parent_fd, name, 0700) < 0 ||
        fchownat(parent_fd, name, placer->uid, placer->gid, AT_SYMLINK_NOFOLLOW) < 0 ||
        fchmodat(parent_fd, name, 0755, 0) < 0)
        return error_errno(err, "make the folder '%s'", buffer_text(&placer->folder));
    set_time(parent_fd, parent.st_mtim);
    return 0;
}

/* Returns the last of them, opened. */
static int make_missing_folders(struct placer *placer, struct error *err)
{
    _auto_close_ int fd = openat(placer->root_fd, ".", OPEN_FOLDER);
    struct cursor rest = cursor_of_string(path_at_root(buffer_text(&placer->real_folder))), field;

    while (fd >= 0 && cursor_field(&rest, '/', &field)) {
        _auto_free_ char *name = xmemdup(field.data, field.size);
        _auto_close_ int parent_fd = take_fd(&fd);

        if ((fd = openat(parent_fd, name, OPEN_FOLDER)) >= 0 || errno != ENOENT)
            continue;
        if (make_missing_folder(placer, parent_fd, name, err) < 0)
            return err->code;
        fd = openat(parent_fd, name, OPEN_FOLDER);
    }
    return fd < 0 ? error_errno(err, "make the folder '%s'", buffer_text(&placer->folder)) : take_fd(&fd);
}

static int enter_folder(struct placer *placer, struct cursor path, struct error *err)
{
    struct stat st;

    if (placer->folder_fd >= 0 && cursor_equals(path, buffer_text(&placer->folder)))
        return 0;
    leave_folder(placer);
    buffer_truncate(&placer->folder, 0);
    buffer_add_cursor(&placer->folder, path);

    int r = path_resolve(placer->root_fd, buffer_text(&placer->folder), &placer->real_folder, err);
    if (r < 0)
        return r;

    _auto_close_ int fd =
        openat(placer->root_fd, path_at_root(buffer_text(&placer->real_folder)), OPEN_FOLDER);
    if (fd < 0 && (fd = make_missing_folders(placer, err)) < 0)
        return fd;
    if (fstat(fd, &st) < 0)
        return error_errno(err, "look at '%s'", buffer_text(&placer->folder));
    placer->folder_mtime = st.st_mtim;
    placer->folder_fd = take_fd(&fd);
    return 0;
}

int placer_make_folder(struct placer *placer, const char *path, struct error *err)
{
    return enter_folder(placer, cursor_of_string(path), err);
}

/* A change of owner drops setuid bits and capabilities, so it comes first. */
static int describe(int fd, const struct tree_entry *entry, struct error *err)
{
    if (fchown(fd, entry->uid, entry->gid) < 0 || fchmod(fd, entry->mode) < 0 ||
        set_time(fd, entry->mtime) < 0)
        return error_errno(err, "set the owner, mode and time of '%s'", entry->path);

    int r = attributes_write(fd, entry->attributes);
    return r < 0 ? error_system(err, r, "set the extended attributes of '%s'", entry->path) : 0;
}

static int describe_folder(int dir_fd, const char *name, const struct tree_entry *entry, struct error *err)
{
    _auto_close_ int fd = openat(dir_fd, name, OPEN_FOLDER);
    int r = fd < 0 ? -errno : attributes_clear(fd);

    return r < 0 ? error_system(err, r, "change the folder '%s'", entry->path) : describe(fd, entry, err);
}

static int write_piece(int fd, struct piece piece)
{
    while (piece.bytes.size > 0) {
        ssize_t n = pwrite(fd, piece.bytes.data, piece.bytes.size, (off_t)piece.offset);

        if (n < 0)
            return -1;
        cursor_skip(&piece.bytes, (size_t)n);
        piece.offset += (uint64_t)n;
    }
    return 0;
}

static int make_file(struct placer *placer, const char *name, const struct tree_entry *entry,
                     struct error *err)
{
    _auto_close_ int fd = openat(placer->folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    uint64_t end = 0, written_end = 0;
    struct piece piece;
    int r;

    if (fd < 0)
        return error_errno(err, "make '%s'", entry->path);
    while ((r = entry_next_piece(entry, &end, &piece, err)) > 0) {
        if ((r = budget_claim_disk(&placer->budget, fd, piece.bytes.size, err)) < 0)
            return r;
        if (write_piece(fd, piece) < 0)
            return error_errno(err, "write '%s'", entry->path);
        if (piece.bytes.size > 0)
            written_end = end;
    }
    if (r == 0 && written_end < entry->size && ftruncate(fd, (off_t)entry->size) < 0)
        return error_errno(err, "write '%s'", entry->path);
    return r ?: describe(fd, entry, err);
}

static int make_link_or_fifo(int dir_fd, const char *name, const struct tree_entry *entry)
{
    bool is_link = entry->type == S_IFLNK;

    if ((is_link ? symlinkat(entry->link, dir_fd, name) : mkfifoat(dir_fd, name, 0600)) < 0 ||
        fchownat(dir_fd, name, entry->uid, entry->gid, AT_SYMLINK_NOFOLLOW) < 0 ||
        (!is_link && fchmodat(dir_fd, name, entry->mode, 0) < 0))
        return -1;
    return utimensat(dir_fd, name, (struct timespec[]){entry->mtime, entry->mtime}, AT_SYMLINK_NOFOLLOW);
}

static int make_hard_link(struct placer *placer, const char *name, const struct tree_entry *entry,
                          struct error *err)
{
    _auto_buffer_ struct buffer file = {0};
    int r = path_resolve_parent(placer->root_fd, entry->link, &file, err);

    if (r == 0 && linkat(placer->root_fd, path_at_root(buffer_text(&file)), placer->folder_fd, name, 0) < 0)
        return error_errno(err, "make '%s' a hard link to '%s'", entry->path, entry->link);
    return r;
}

static int make(struct placer *placer, const char *name, const struct tree_entry *entry, struct error *err)
{
    int fd = placer->folder_fd, r;

    if (entry->type == ENTRY_DELETION && placer->manner != PLACE_LAYER)
        return 0;
    if ((r = budget_spend(&placer->budget, entry->size, err)) < 0 ||
        (r = budget_claim_disk(&placer->budget, fd, entry->attributes.size, err)) < 0)
        return r;
    switch (entry->type) {
    case S_IFREG:
        return make_file(placer, name, entry, err);
    case ENTRY_HARD_LINK:
        return make_hard_link(placer, name, entry, err);
    case S_IFDIR:
        if (mkdirat(fd, name, 0700) == 0)
            return describe_folder(fd, name, entry, err);
        break;
    case ENTRY_DELETION:
        if (mknodat(fd, name, S_IFCHR, 0) == 0)
            return 0;
        break;
    default:
        if (make_link_or_fifo(fd, name, entry) == 0)
            return 0;
    }
    return error_errno(err, "make '%s'", entry->path);
}

static bool leads_to_folder(const struct placer *placer, const char *path)
{
    _auto_buffer_ struct buffer real = {0};
    struct error ignored;
    struct stat st;

    return path_resolve(placer->root_fd, path, &real, &ignored) == 0 &&
           fstatat(placer->root_fd, path_at_root(buffer_text(&real)), &st, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(st.st_mode);
}

static int replace(struct placer *placer, const char *name, const struct stat *old,
                   const struct tree_entry *entry, struct error *err)
{
    bool is_folder = entry->type == S_IFDIR;

    if (is_folder && S_ISDIR(old->st_mode))
        return describe_folder(placer->folder_fd, name, entry, err);
    /* tar writes this for a file that it was given twice. */
    if (entry->type == ENTRY_HARD_LINK && text_equal(entry->link, entry->path))
        return 0;
    if (placer->manner == PLACE_COPYING && is_folder)
        return leads_to_folder(placer, entry->path)
                   ? 0
                   : error_set(err, -ENOTDIR, "cannot copy a folder over the file '%.300s'", entry->path);
    if (placer->manner == PLACE_COPYING && S_ISDIR(old->st_mode))
        return error_set(err, -EISDIR, "cannot copy a file over the folder '%.300s'", entry->path);

    int r = tree_remove(placer->folder_fd, name, old, &placer->budget);
    r = r < 0 ? error_system(err, r, "replace '%s'", entry->path) : make(placer, name, entry, err);
    /* The way to the open folder may have led through what has gone. */
    if (!S_ISREG(old->st_mode))
        leave_folder(placer);
    return r;
}

int placer_put(struct placer *placer, const struct tree_entry *entry, struct error *err)
{
    const char *name = path_name(entry->path);
    struct stat old;

    buffer_truncate(&placer->placed, 0);
    if (!*name) {
        leave_folder(placer);
        return entry->type == S_IFDIR ? describe_folder(placer->root_fd, ".", entry, err)
                                      : error_set(err, -EISDIR, "only a folder can be the root of a tree");
    }

    int r = enter_folder(placer, cursor_of(entry->path, (size_t)(name - 1 - entry->path)), err);
    if (r < 0)
        return r;
    buffer_printf(&placer->placed, "%s/%s", buffer_text(&placer->real_folder), name);
    if ((r = path_check(buffer_text(&placer->placed), err)) < 0)
        return r;
    return fstatat(placer->folder_fd, name, &old, AT_SYMLINK_NOFOLLOW) == 0
               ? replace(placer, name, &old, entry, err)
               : make(placer, name, entry, err);
}

static int take(struct entry_sink *sink, const struct tree_entry *entry, struct error *err)
{
    return placer_put((struct placer *)sink, entry, err);
}

int placer_open(struct placer *placer, const char *root, struct error *err)
{
    placer->sink.take = take;
    placer->folder_fd = -1;
    placer->root_fd = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return placer->root_fd < 0 ? error_errno(err, "open the folder '%s'", root) : 0;
}

void placer_close(struct placer *placer)
{
    if (!placer->sink.take)
        return;
    leave_folder(placer);
    close_fd(&placer->root_fd);
    buffer_free(&placer->placed);
    buffer_free(&placer->folder);
    buffer_free(&placer->real_folder);
}
