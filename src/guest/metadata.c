#include "guest/metadata.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "guest/agent.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/xattr.h>

#define METADATA_PREFIX "user.e2b."
#define METADATA_SIZE_MAX (16 * KIB)
/* Without attributes, a file at the same path beneath this holds it. */
#define SHADOW "/var/lib/hutch-metadata"

static void read_attributes(const char *path, struct buffer *out)
{
    char names[METADATA_SIZE_MAX], value[4096];
    ssize_t size = listxattr(path, names, sizeof names);
    struct cursor list = cursor_of(names, size > 0 ? (size_t)size : 0);

    for (const char *name; cursor_string(&list, &name) && out->size < METADATA_SIZE_MAX;) {
        const char *key = text_after(name, METADATA_PREFIX);

        if (!key || (size = getxattr(path, name, value, sizeof value - 1)) < 0)
            continue;
        value[size] = '\0';
        buffer_add_string(out, key);
        buffer_add_string(out, value);
    }
}

static int replace_attributes(int fd, const char *path, struct cursor metadata, struct error *err)
{
    char names[16 * KIB];
    ssize_t size = flistxattr(fd, names, sizeof names);
    struct cursor stale = cursor_of(names, size > 0 ? (size_t)size : 0);

    for (const char *name; cursor_string(&stale, &name);)
        if (text_after(name, METADATA_PREFIX) && fremovexattr(fd, name) < 0)
            return error_errno(err, "clear the metadata of '%s'", path);

    for (const char *key, *value; cursor_string(&metadata, &key) && cursor_string(&metadata, &value);) {
        _auto_free_ char *name = xasprintf(METADATA_PREFIX "%s", key);

        if (fsetxattr(fd, name, value, strlen(value), 0) < 0)
            return error_errno(err, "set the metadata '%s' of '%s'", key, path);
    }
    return 0;
}

static int make_way(const char *shadow)
{
    _auto_free_ char *parent = xstrdup(shadow);

    return folder_make(dirname(parent), 0700);
}

void metadata_read(const char *path, struct buffer *out)
{
    _auto_free_ char *shadow = duties.lacks_attributes ? xasprintf(SHADOW "%s", path) : NULL;
    _auto_close_ int fd = shadow ? open(shadow, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;

    if (!shadow)
        read_attributes(path, out);
    else if (fd >= 0 && fd_read_all(fd, METADATA_SIZE_MAX, out) < 0)
        buffer_truncate(out, 0);
}

int metadata_replace(int fd, const char *path, struct cursor metadata, struct error *err)
{
    if (!duties.lacks_attributes)
        return replace_attributes(fd, path, metadata, err);

    _auto_free_ char *shadow = xasprintf(SHADOW "%s", path);
    (void)remove(shadow);

    int r = metadata.size == 0 ? 0 : make_way(shadow) ?: file_create(AT_FDCWD, shadow, metadata, 0600);
    return r < 0 ? error_system(err, r, "keep the metadata of '%s' in " SHADOW, path) : 0;
}

void metadata_follow(const char *from, const char *to)
{
    _auto_free_ char *before = xasprintf(SHADOW "%s", from), *after = xasprintf(SHADOW "%s", to ?: from);

    if (!duties.lacks_attributes || (to && text_equal(from, to)))
        return;
    (void)remove(after);
    if (to && access(before, F_OK) == 0 && make_way(after) == 0)
        (void)rename(before, after);
}
