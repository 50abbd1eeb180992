#include "warden/tiers/microvm/template_files.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "warden/stage.h"
#include "wire/warden.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define SITE_SIZE_MAX (4 * MIB)
#define FD_PATH_SIZE 32

/* A workshop made it, so it could be anything. Gives a path to the very file that was checked. */
static int open_plain_file(const char *tree, const char *name, char ret_path[FD_PATH_SIZE])
{
    _auto_free_ char *path = xasprintf(STAGE_TEMPLATES "/%s.vm/%s", tree, name);
    _auto_close_ int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0)
        return -1;
    errno = EINVAL;
    snprintf(ret_path, FD_PATH_SIZE, "/proc/self/fd/%d", fd);
    return S_ISREG(st.st_mode) ? take_fd(&fd) : -1;
}

int template_disk_mount(const char *tree)
{
    char path[FD_PATH_SIZE];

    if (text_equal(tree, BASE_TEMPLATE))
        return mount_of(STAGE_TEMPLATES "/" BASE_TEMPLATE ".img", false);

    _auto_close_ int fd = open_plain_file(tree, "disk.img", path);
    return fd < 0 ? -1 : mount_of(path, false);
}

int template_site_read(const char *tree, struct buffer *out)
{
    char path[FD_PATH_SIZE];

    if (text_equal(tree, BASE_TEMPLATE))
        return 0;

    _auto_close_ int fd = open_plain_file(tree, "site.cpio", path);
    return fd < 0 ? -errno : file_read(AT_FDCWD, path, SITE_SIZE_MAX, out);
}
