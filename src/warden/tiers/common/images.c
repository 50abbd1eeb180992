#include "warden/tiers/common/images.h"

#include "base/file.h"
#include "base/memory.h"

#include <fcntl.h>
#include <sys/stat.h>

#define MANIFEST_VERSION 1

/* A jail may have made it, so it is never followed. */
static int take_over(int folder_fd, const char *name)
{
    struct stat st;

    if (fstatat(folder_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    if (!S_ISREG(st.st_mode)) {
        errno = EINVAL;
        return -1;
    }
    return fchownat(folder_fd, name, 0, 0, AT_SYMLINK_NOFOLLOW) < 0 ? -1 : fchmodat(folder_fd, name, 0444, 0);
}

int images_finish(const char *folder, json_t *details, struct error *err)
{
    _auto_json_ json_t *manifest = json_pack("{si so}", "version", MANIFEST_VERSION, "details", details);
    _auto_(folder_close) DIR *images = folder_open(AT_FDCWD, folder);
    _auto_buffer_ struct buffer text = {0};

    if (!images || fchown(dirfd(images), 0, 0) < 0 || fchmod(dirfd(images), 0755) < 0)
        return error_errno(err, "take over the saved memory");
    for (struct dirent *entry; (entry = folder_next(images));)
        if (take_over(dirfd(images), entry->d_name) < 0)
            return error_errno(err, "take over the saved memory");
    json_write(&text, manifest);

    int r = file_create(dirfd(images), IMAGES_MANIFEST, buffer_cursor(&text), 0444);
    return r < 0 ? error_system(err, r, "finish the saved memory") : 0;
}

int images_read_details(const char *folder, json_t **ret, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/" IMAGES_MANIFEST, folder);
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *manifest = NULL;

    if (file_read(AT_FDCWD, path, MIB, &text) < 0 || json_parse(buffer_cursor(&text), &manifest, err) < 0)
        return error_set(err, -ENOTRECOVERABLE, "the saved memory is gone or damaged");
    if (json_integer_value(json_object_get(manifest, "version")) > MANIFEST_VERSION)
        return error_set(err, -ENOTRECOVERABLE, "the memory was saved by a newer hutch: upgrade hutch");
    *ret = json_incref(json_object_get(manifest, "details"));
    return 0;
}
