#include "warden/tiers/common/mount_point.h"

#include "base/cursor.h"
#include "base/memory.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* The files are the guest's by now. With no symlink and no other mount on the way, it cannot cover /dev or
 * /proc. */
static int open_beneath(const char *root, const char *path)
{
    const struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                                 .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV | RESOLVE_BENEATH};
    _auto_close_ int folder = open(root, O_PATH | O_CLOEXEC);

    for (struct cursor rest = cursor_of_string(path + 1), part;
         folder >= 0 && cursor_field(&rest, '/', &part);) {
        _auto_free_ char *name = xmemdup(part.data, part.size);
        _auto_close_ int parent = take_fd(&folder);
        struct stat above;

        /* A folder that is made in a user's home is that user's. */
        if (mkdirat(parent, name, 0755) == 0 &&
            (fstat(parent, &above) < 0 ||
             fchownat(parent, name, above.st_uid, above.st_gid, AT_SYMLINK_NOFOLLOW) < 0))
            return -1;
        folder = (int)syscall(SYS_openat2, parent, name, &how, sizeof how);
    }
    return take_fd(&folder);
}

int mount_point_open(const char *root, const char *path, struct error *err)
{
    int fd = open_beneath(root, path);

    if (fd < 0)
        return error_set(err, -ERANGE,
                         "cannot mount a volume at %s, which must be a folder with no symlink and no other "
                         "mount on the way",
                         path);
    return fd;
}
