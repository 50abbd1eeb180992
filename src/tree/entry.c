#include "tree/entry.h"

#include "base/memory.h"
#include "base/text.h"

#include <sys/xattr.h>

#define KERNEL_ATTRIBUTE_MAX (64 * KIB) /* for a value, and for the list of names */

int entry_next_piece(const struct tree_entry *entry, uint64_t *end, struct piece *ret, struct error *err)
{
    int r = entry->next_piece(entry->source, ret, err);

    if (r <= 0)
        return r;
    if (ret->offset < *end || ret->offset > entry->size || ret->bytes.size > entry->size - ret->offset)
        return error_set(err, -EBADMSG, "the content of '%.300s' does not fit its stated size", entry->path);
    *end = ret->offset + ret->bytes.size;
    return 1;
}

bool attribute_is_kept(const char *name)
{
    return text_equal(name, "security.capability") ||
           (text_after(name, "user.") && !text_after(name, "user.overlay."));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int attributes_read(int fd, struct buffer *out)
{
    ssize_t size = flistxattr(fd, NULL, 0);

    if (size <= 0)
        return size == 0 || errno == EOPNOTSUPP ? 0 : -errno;

    _auto_free_ char *list = xmalloc((size_t)size), *value = xmalloc(KERNEL_ATTRIBUTE_MAX);
    _auto_free_ const char **names = xcalloc((size_t)size, sizeof *names);
    size_t count = 0;
    if ((size = flistxattr(fd, list, (size_t)size)) < 0)
        return -errno;
    for (struct cursor rest = cursor_of(list, (size_t)size); cursor_string(&rest, &names[count]);)
        count += attribute_is_kept(names[count]);
    qsort(names, count, sizeof *names, compare_names);
    for (size_t i = 0; i < count; i++) {
        if ((size = fgetxattr(fd, names[i], value, KERNEL_ATTRIBUTE_MAX)) < 0) {
            if (errno == EOPNOTSUPP) /* gVisor lists more than it shows. */
                continue;
            return -errno;
        }
        buffer_add_string(out, names[i]);
        buffer_add_blob(out, cursor_of(value, (size_t)size));
        if (out->size > ATTRIBUTES_SIZE_MAX)
            return -E2BIG;
    }
    return 0;
}

int attributes_write(int fd, struct cursor attributes)
{
    struct cursor value;

    for (const char *name; cursor_string(&attributes, &name) && cursor_blob(&attributes, &value);)
        if (attribute_is_kept(name) && fsetxattr(fd, name, value.data, value.size, 0) < 0 &&
            errno != EOPNOTSUPP)
            return -errno;
    return attributes.size == 0 ? 0 : -EBADMSG;
}

int attributes_clear(int fd)
{
    _auto_buffer_ struct buffer old = {0};
    int r = attributes_read(fd, &old);
    struct cursor rest = buffer_cursor(&old), value;

    for (const char *name; cursor_string(&rest, &name) && cursor_blob(&rest, &value);)
        if (fremovexattr(fd, name) < 0 && errno != EOPNOTSUPP)
            return -errno;
    return r;
}
