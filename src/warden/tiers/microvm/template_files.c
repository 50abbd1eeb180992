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
static int open_plain_file(const char *path, char ret_path[FD_PATH_SIZE])
{
    _auto_close_ int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0)
        return -1;
    errno = EINVAL;
    snprintf(ret_path, FD_PATH_SIZE, "/proc/self/fd/%d", fd);
    return S_ISREG(st.st_mode) ? take_fd(&fd) : -1;
}

static int find_disk(const char *tree, const char *own, char ret_path[FD_PATH_SIZE])
{
    _auto_free_ char *usual = text_equal(tree, BASE_TEMPLATE)
                                  ? xstrdup(STAGE_TEMPLATES "/" BASE_TEMPLATE ".img")
                                  : xasprintf(STAGE_TEMPLATES "/%s.vm/disk.img", tree);
    int fd = open_plain_file(own, ret_path);

    return fd < 0 && errno == ENOENT ? open_plain_file(usual, ret_path) : fd;
}

int template_disk_open(const char *tree, const char *own)
{
    char path[FD_PATH_SIZE];
    _auto_close_ int fd = find_disk(tree, own, path);

    return fd < 0 ? -1 : open(path, O_RDONLY | O_CLOEXEC);
}

int template_disk_mount(const char *tree, const char *own)
{
    char path[FD_PATH_SIZE];
    _auto_close_ int fd = find_disk(tree, own, path);

    return fd < 0 ? -1 : mount_of(path, false);
}

int template_site_read(const char *tree, struct buffer *out)
{
    char path[FD_PATH_SIZE];

    if (text_equal(tree, BASE_TEMPLATE))
        return 0;

    _auto_free_ char *archive = xasprintf(STAGE_TEMPLATES "/%s.vm/site.cpio", tree);
    _auto_close_ int fd = open_plain_file(archive, path);
    return fd < 0 ? -errno : file_read(AT_FDCWD, path, SITE_SIZE_MAX, out);
}
