#include "warden/loop_device.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <linux/major.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define ATTACH_TRIES 32

/* A kernel may refuse to have a device both mounted and open for writing. Only attaching needs that. */
static int open_numbered(unsigned number, int access, char path[LOOP_PATH_SIZE])
{
    snprintf(path, LOOP_PATH_SIZE, "/dev/loop%u", number);

    int fd = open(path, access | O_CLOEXEC);
    /* Inside a container, nobody makes the nodes of new devices. */
    if (fd < 0 && errno == ENOENT && mknod(path, S_IFBLK | 0600, makedev(LOOP_MAJOR, number)) == 0)
        fd = open(path, access | O_CLOEXEC);
    return fd;
}

static bool is_attached(DIR *devices, const char *name)
{
    char path[NAME_MAX + 8];

    snprintf(path, sizeof path, "%s/loop", name);
    return faccessat(dirfd(devices), path, F_OK, 0) == 0;
}

/* Attaching the file twice would mount it twice, and wreck it. So a device that cannot be checked is an
 * error. */
int loop_device_find(int file_fd, char path[LOOP_PATH_SIZE], struct error *err)
{
    _auto_(folder_close) DIR *devices = folder_open(AT_FDCWD, "/sys/block");
    struct stat file;

    if (fstat(file_fd, &file) < 0)
        return error_system(err, -EIO, "look at the pool's file");
    if (!devices)
        return error_system(err, -EIO, "list the block devices in /sys/block");
    for (struct dirent *entry; (entry = folder_next(devices));) {
        const char *digits = text_after(entry->d_name, "loop");
        struct loop_info64 info;
        uint64_t number;

        if (!digits || !text_to_u64(cursor_of_string(digits), &number) ||
            !is_attached(devices, entry->d_name))
            continue;

        _auto_close_ int fd = open_numbered((unsigned)number, O_RDONLY, path);
        if (fd < 0 && errno != ENXIO)
            return error_system(err, errno == ENOENT ? -EIO : -errno, "check whether %s holds the pool",
                                path);
        if (fd >= 0 && ioctl(fd, LOOP_GET_STATUS64, &info) == 0 && info.lo_inode == file.st_ino &&
            info.lo_device == file.st_dev)
            return take_fd(&fd);
    }
    return -ENOENT;
}

int loop_device_attach(int file_fd, char ret_path[LOOP_PATH_SIZE], struct error *err)
{
    /* Direct I/O keeps the pool's pages from being cached twice. The kernel drops the flag where it cannot
     * work. */
    struct loop_config config = {.fd = (unsigned)file_fd,
                                 .block_size = 4096,
                                 .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO};
    _auto_close_ int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    if (control < 0)
        return error_errno(err, "open /dev/loop-control (try \"hutch doctor\")");
    for (int try = 0; try < ATTACH_TRIES; try++) {
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        _auto_close_ int fd = number < 0 ? -1 : open_numbered((unsigned)number, O_RDWR, ret_path);

        if (fd >= 0 && ioctl(fd, LOOP_CONFIGURE, &config) == 0) {
            int kept = open_numbered((unsigned)number, O_RDONLY, ret_path);

            return kept < 0 ? error_errno(err, "open %s", ret_path) : kept;
        }
        if (errno != EBUSY && errno != ENXIO)
            break;
        usleep(10000);
    }
    return error_errno(err, "attach the pool to a loop device");
}
