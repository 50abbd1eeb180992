#include "images/site/layer.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "images/site/view.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>

#define OUR_PREFIX ".hutch"
#define TEMPORARY OUR_PREFIX "-new"

void layer_free(struct layer *layer)
{
    for (size_t i = 0; i < layer->count; i++) {
        free(layer->entries[i].path);
        buffer_free(&layer->entries[i].content);
    }
    free(layer->entries);
}

static const struct layer_entry *find(const struct layer *layer, const char *path)
{
    for (size_t i = 0; i < layer->count; i++)
        if (text_equal(layer->entries[i].path, path))
            return &layer->entries[i];
    return NULL;
}

static struct layer_entry *append(struct layer *layer, const char *path, mode_t mode, struct cursor content)
{
    layer->entries = xrealloc(layer->entries, (layer->count + 1) * sizeof *layer->entries);

    struct layer_entry *entry = &layer->entries[layer->count++];
    *entry = (struct layer_entry){.path = xstrdup(path), .mode = mode};
    buffer_add_cursor(&entry->content, content);
    return entry;
}

static void copy_look(const struct layer *layer, struct layer_entry *entry, mode_t kept_bits)
{
    struct stat theirs;

    if (view_stat(layer->tree, entry->path, &theirs) < 0 ||
        (theirs.st_mode & S_IFMT) != (entry->mode & S_IFMT))
        return;
    entry->mode = theirs.st_mode & (S_IFMT | kept_bits);
    entry->uid = theirs.st_uid;
    entry->gid = theirs.st_gid;
}

/* A folder of the layer stands for the template's, so it must look the same. */
static void append_folder(struct layer *layer, const char *path)
{
    copy_look(layer, append(layer, path, S_IFDIR | 0755, cursor_of_string("")), ALLPERMS);
}

void layer_add_mount_point(struct layer *layer, const char *name)
{
    append_folder(layer, name);
}

void layer_add_at_top(struct layer *layer, const char *name, mode_t mode, struct cursor content)
{
    append(layer, name, mode, content);
}

static bool is_covered_by_mount(const char *path)
{
    static const char *const starts[] = {"dev/", "proc/", "sys/", OUR_PREFIX};

    for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
        if (text_after(path, starts[i]))
            return true;
    return false;
}

static char *find_place(const struct layer *layer, const char *path, bool follow_last)
{
    _auto_free_ char *place = view_resolve(layer->tree, path, follow_last);
    struct stat theirs;

    if (!place || is_covered_by_mount(place) ||
        (view_stat(layer->tree, place, &theirs) == 0 && S_ISDIR(theirs.st_mode)))
        return NULL;
    return take_pointer(&place);
}

bool layer_add(struct layer *layer, const char *path, mode_t mode, struct cursor content)
{
    /* A last symlink that leads to no place for a file is covered by the file. */
    _auto_free_ char *place = find_place(layer, path, true) ?: find_place(layer, path, false);

    if (!place || find(layer, place))
        return false;
    for (const char *slash = place; (slash = strchr(slash + 1, '/'));) {
        _auto_free_ char *folder = xmemdup(place, (size_t)(slash - place));
        const struct layer_entry *known = find(layer, folder);

        if (!known)
            append_folder(layer, folder);
        else if (!S_ISDIR(known->mode))
            return false;
    }
    append(layer, place, mode, content);
    return true;
}

bool layer_add_version(struct layer *layer, const char *path, struct cursor content)
{
    if (!layer_add(layer, path, S_IFREG | 0644, content))
        return false;
    copy_look(layer, &layer->entries[layer->count - 1], ACCESSPERMS);
    return true;
}

static int remove_unplanned(const struct layer *layer, const char *folder, bool *changed, struct error *err)
{
    _auto_(view_walk_end) struct view_walk walk = {0};
    const char *path;

    if (view_walk_start(&walk, folder, err) < 0)
        return err->code;
    for (FTSENT *found; (found = view_walk_next(&walk, &path));) {
        const struct layer_entry *planned = find(layer, path);

        if (found->fts_info == FTS_D ||
            (planned && (planned->mode & S_IFMT) == (found->fts_statp->st_mode & S_IFMT)))
            continue;
        if (remove(found->fts_accpath) < 0)
            return error_errno(err, "remove /%s from the site", path);
        *changed = true;
    }
    return 0;
}

static bool has_content(int top, const struct layer_entry *entry)
{
    _auto_buffer_ struct buffer content = {0};

    if (S_ISREG(entry->mode) && file_read(top, entry->path, entry->content.size, &content) < 0)
        return false;
    if (S_ISLNK(entry->mode)) {
        ssize_t length = readlinkat(top, entry->path, (char *)buffer_reserve(&content, PATH_MAX), PATH_MAX);

        buffer_commit(&content, length > 0 ? (size_t)length : 0);
    }
    return content.size == entry->content.size &&
           memcmp(buffer_text(&content), buffer_text(&entry->content), content.size) == 0;
}

static bool is_as_planned(int top, const struct layer_entry *entry)
{
    struct stat status;

    return view_stat(top, entry->path, &status) == 0 && status.st_mode == entry->mode &&
           status.st_uid == entry->uid && status.st_gid == entry->gid && has_content(top, entry);
}

static int set_look(int top, const char *path, const struct layer_entry *entry)
{
    if (fchownat(top, path, entry->uid, entry->gid, AT_SYMLINK_NOFOLLOW) < 0 ||
        (!S_ISLNK(entry->mode) && fchmodat(top, path, entry->mode & ALLPERMS, 0) < 0))
        return -errno;
    return 0;
}

static int write_entry(int top, const struct layer_entry *entry)
{
    int r;

    if (S_ISDIR(entry->mode))
        return mkdirat(top, entry->path, 0755) < 0 && errno != EEXIST ? -errno
                                                                      : set_look(top, entry->path, entry);
    if (S_ISLNK(entry->mode))
        r = symlinkat(buffer_text(&entry->content), top, TEMPORARY) < 0 ? -errno : 0;
    else
        r = file_create(top, TEMPORARY, buffer_cursor(&entry->content), 0600);
    if (r < 0 || (r = set_look(top, TEMPORARY, entry)) < 0)
        return r;
    return renameat(top, TEMPORARY, top, entry->path) < 0 ? -errno : 0;
}

int layer_write(const struct layer *layer, const char *folder, bool *changed, struct error *err)
{
    if (mkdir(folder, 0755) < 0 && errno != EEXIST)
        return error_errno(err, "make the folder \"%s\"", folder);

    _auto_close_ int top = view_open(folder, err);
    if (top < 0)
        return top;
    if (flock(top, LOCK_EX) < 0)
        return error_errno(err, "lock %s", folder);
    if (remove_unplanned(layer, folder, changed, err) < 0)
        return err->code;
    for (size_t i = 0; i < layer->count; i++) {
        if (is_as_planned(top, &layer->entries[i]))
            continue;

        int r = write_entry(top, &layer->entries[i]);
        if (r < 0)
            return error_system(err, r, "write /%s into the site", layer->entries[i].path);
        *changed = true;
    }
    return 0;
}
