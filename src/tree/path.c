#include "tree/path.h"

#include "base/memory.h"

#include <limits.h>

#define LINKS_FOLLOWED_MAX 40

void path_go_up(struct buffer *path)
{
    const char *slash = strrchr(buffer_text(path), '/');

    buffer_truncate(path, slash ? (size_t)(slash - buffer_text(path)) : 0);
}

/* Returns whether the path has grown. */
static bool add_name(struct buffer *path, struct cursor name)
{
    if (cursor_equals(name, "..")) {
        path_go_up(path);
        return false;
    }
    if (name.size == 0 || cursor_equals(name, "."))
        return false;
    buffer_add_u8(path, '/');
    buffer_add_cursor(path, name);
    return true;
}

void path_add(struct buffer *path, const char *text)
{
    for (struct cursor rest = cursor_of_string(text), name; cursor_field(&rest, '/', &name);)
        add_name(path, name);
}

int path_check(const char *path, struct error *err)
{
    size_t size = 0, depth = 0;

    for (; path[size]; size++)
        depth += path[size] == '/';
    if (size < PATH_MAX && depth <= TREE_DEPTH_MAX)
        return 0;
    return error_set(err, -ENAMETOOLONG, "the path '%.100s...' has more than %d levels or %d bytes", path,
                     TREE_DEPTH_MAX, PATH_MAX - 1);
}

static int follow(int root_fd, const char *text, struct buffer *real, int *links_left)
{
    for (struct cursor rest = cursor_of_string(text), name; cursor_field(&rest, '/', &name);) {
        char link[PATH_MAX];

        if (!add_name(real, name))
            continue;

        ssize_t size = readlinkat(root_fd, path_at_root(buffer_text(real)), link, sizeof link - 1);
        if (size < 0 && errno != EINVAL && errno != ENOENT && errno != ENOTDIR)
            return -errno;
        if (size < 0)
            continue;
        if (--*links_left < 0)
            return -ELOOP;
        link[size] = '\0';
        if (link[0] == '/')
            buffer_truncate(real, 0);
        path_go_up(real);

        int r = follow(root_fd, link, real, links_left);
        if (r < 0)
            return r;
    }
    return 0;
}

int path_resolve(int root_fd, const char *path, struct buffer *ret, struct error *err)
{
    int links_left = LINKS_FOLLOWED_MAX, r = path_check(path, err);

    buffer_truncate(ret, 0);
    if (r == 0 && (r = follow(root_fd, path, ret, &links_left)) < 0)
        return error_system(err, r, "follow the path '%s'", path);
    return r ?: path_check(buffer_text(ret), err);
}

int path_resolve_parent(int root_fd, const char *path, struct buffer *ret, struct error *err)
{
    _auto_free_ char *parent = xmemdup(path, (size_t)(path_name(path) - path));
    int r = path_resolve(root_fd, parent, ret, err);

    path_add(ret, path_name(path));
    return r;
}
