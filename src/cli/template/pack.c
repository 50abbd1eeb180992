#include "cli/template/pack.h"

#include "base/file.h"
#include "base/memory.h"
#include "cli/client/path.h"
#include "template/dockerfile/ignore.h"

#include <fcntl.h>
#include <limits.h>

#define DEPTH_MAX 128 /* each level holds a descriptor, and some of a fiber's stack */

struct packing {
    const char *root;
    const json_t *rules;
    struct tar tar;
};

struct entry {
    struct entry *parent; /* NULL for the root */
    unsigned depth;
    const char *path;  /* from the root */
    const char *shown; /* as the user would write it */
    struct stat st;
    bool is_written;
};

struct listing {
    struct dirent **items;
    int count;
};

static int add_folder(struct packing *p, int fd, struct entry *folder, struct error *err);

static void listing_free(struct listing *listing)
{
    for (int i = 0; i < listing->count; i++)
        free(listing->items[i]);
    free(listing->items);
}

static int is_child(const struct dirent *item)
{
    return path_is_plain_name(item->d_name);
}

static int by_bytes(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* An excluded folder is written only when something inside it turns out to be wanted. */
static int write_entry(struct packing *p, struct entry *entry, const char *target, struct error *err)
{
    int r = entry->is_written ? 0 : write_entry(p, entry->parent, "", err);

    if (r < 0 || entry->is_written)
        return r;
    entry->is_written = true;
    return tar_add_entry(&p->tar, entry->path, &entry->st, target, err);
}

static int add_file(struct packing *p, int folder_fd, const char *name, struct entry *file, struct error *err)
{
    _auto_close_ int fd = openat(folder_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return error_errno(err, "read %s", file->shown);
    return write_entry(p, file, "", err)
               ?: tar_add_content(&p->tar, fd, (uint64_t)file->st.st_size, file->shown, err);
}

static int add_symlink(struct packing *p, int folder_fd, const char *name, struct entry *link,
                       struct error *err)
{
    _auto_free_ char *target = xcalloc(PATH_MAX + 1, 1);

    if (readlinkat(folder_fd, name, target, PATH_MAX) < 0)
        return error_errno(err, "read the link %s", link->shown);
    return write_entry(p, link, target, err);
}

static int add_child(struct packing *p, int folder_fd, const char *name, struct entry *parent,
                     struct error *err)
{
    _auto_free_ char *path = parent->parent ? path_join(parent->path, name) : xstrdup(name);
    _auto_free_ char *shown = path_join(p->root, path);
    struct entry entry = {.parent = parent, .depth = parent->depth + 1, .path = path, .shown = shown};
    bool is_excluded = ignore_excludes(p->rules, path);

    if (is_excluded && !ignore_has_exception_in(p->rules, path))
        return 0;
    if (fstatat(folder_fd, name, &entry.st, AT_SYMLINK_NOFOLLOW) < 0)
        return is_excluded ? 0 : error_errno(err, "read %s", shown);

    if (S_ISDIR(entry.st.st_mode)) {
        _auto_close_ int fd = openat(folder_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

        if (fd < 0)
            return is_excluded ? 0 : error_errno(err, "read %s", shown);
        return (is_excluded ? 0 : write_entry(p, &entry, "", err)) ?: add_folder(p, fd, &entry, err);
    }
    if (is_excluded)
        return 0;
    if (S_ISREG(entry.st.st_mode))
        return add_file(p, folder_fd, name, &entry, err);
    if (S_ISLNK(entry.st.st_mode))
        return add_symlink(p, folder_fd, name, &entry, err);
    return S_ISFIFO(entry.st.st_mode) ? write_entry(p, &entry, "", err) : 0;
}

static int add_folder(struct packing *p, int fd, struct entry *folder, struct error *err)
{
    _auto_(listing_free) struct listing listing = {0};
    int r = 0;

    if (folder->depth > DEPTH_MAX)
        return error_set(err, -ELOOP, "%.200s holds folders more than %d deep: list them in .dockerignore",
                         p->root, DEPTH_MAX);
    if ((listing.count = scandirat(fd, ".", &listing.items, is_child, by_bytes)) < 0)
        return error_errno(err, "list %s", folder->shown);
    for (int i = 0; i < listing.count && r == 0; i++)
        r = add_child(p, fd, listing.items[i]->d_name, folder, err);
    return r;
}

int pack_folder(const char *path, const json_t *rules, struct sink *sink, struct error *err)
{
    _auto_close_ int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct packing p = {.root = path, .rules = rules, .tar.sink = sink};
    struct entry root = {.shown = path, .is_written = true};

    if (fd < 0)
        return error_errno(err, "read the folder %s", path);

    int r = add_folder(&p, fd, &root, err) ?: tar_finish(&p.tar, err);
    tar_free(&p.tar);
    return r;
}
