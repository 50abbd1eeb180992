#include "base/file.h"

#include "base/memory.h"
#include "base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/close_range.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

int fd_write_all(int fd, const void *data, size_t size)
{
    for (struct cursor rest = cursor_of(data, size); rest.size > 0;) {
        ssize_t n = write(fd, rest.data, rest.size);

        if (n < 0 && errno != EINTR)
            return -errno;
        if (n > 0)
            cursor_skip(&rest, (size_t)n);
    }
    return 0;
}

int fd_read_all(int fd, size_t limit, struct buffer *out)
{
    for (size_t total = 0; total <= limit;) {
        size_t room = MAX_OF((size_t)4000, total);
        ssize_t n = read(fd, buffer_reserve(out, room), room);

        if (n < 0 && errno == EINTR)
            continue;
        if (n <= 0)
            return n < 0 ? -errno : 0;
        buffer_commit(out, (size_t)n);
        total += (size_t)n;
    }
    return -EFBIG;
}

int fd_set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);

    return flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0 ? -errno : 0;
}

void fd_close_others(const int *keep, size_t count)
{
    for (unsigned first = 3;;) {
        unsigned kept = INT_MAX; /* gVisor refuses more */

        for (size_t i = 0; i < count; i++)
            if (keep[i] >= (int)first && (unsigned)keep[i] < kept)
                kept = (unsigned)keep[i];
        /* Going on with a descriptor that was meant to be gone would hand it to the wrong process. */
        if (kept > first && syscall(SYS_close_range, first, kept - 1, 0) < 0)
            abort();
        if (kept == INT_MAX)
            return;
        first = kept + 1;
    }
}

int fd_arrange(int *fds, int count)
{
    /* First out of the way, or one could land on another that has yet to move. */
    for (int i = 0; i < count; i++)
        if ((fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, count)) < 0)
            return -errno;
    for (int i = 0; i < count; i++)
        if (dup2(fds[i], i) < 0)
            return -errno;
    return syscall(SYS_close_range, count, ~0u, CLOSE_RANGE_CLOEXEC) < 0 ? -errno : 0;
}

int memory_file(struct cursor content)
{
    _auto_close_ int fd = memfd_create("hutch", MFD_CLOEXEC);

    if (fd < 0 || fd_write_all(fd, content.data, content.size) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return -errno;
    return take_fd(&fd);
}

int file_read(int dir_fd, const char *path, size_t limit, struct buffer *out)
{
    _auto_close_ int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    return fd < 0 ? -errno : fd_read_all(fd, limit, out);
}

int file_read_u64(int dir_fd, const char *path, uint64_t *ret)
{
    _auto_buffer_ struct buffer text = {0};
    int r = file_read(dir_fd, path, 64, &text);

    if (r < 0)
        return r;
    return text_to_u64(cursor_trim(buffer_cursor(&text)), ret) ? 0 : -EINVAL;
}

int file_set(int dir_fd, const char *path, const char *format, ...)
{
    char text[256];
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof text)
        return -E2BIG;

    _auto_close_ int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd_write_all(fd, text, (size_t)length);
}

int file_create(int dir_fd, const char *path, struct cursor content, mode_t mode)
{
    _auto_close_ int fd = openat(dir_fd, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    return fd < 0 ? -errno : fd_write_all(fd, content.data, content.size);
}

int file_replace(int dir_fd, const char *name, struct cursor content, mode_t mode)
{
    _auto_free_ char *temporary = xasprintf("%s.new", name);

    unlinkat(dir_fd, temporary, 0);
    _auto_close_ int fd = openat(dir_fd, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return -errno;

    int r = fd_write_all(fd, content.data, content.size);
    if (r < 0)
        return r;
    if (fchmod(fd, mode) < 0 || fsync(fd) < 0 || renameat(dir_fd, temporary, dir_fd, name) < 0 ||
        fsync(dir_fd) < 0)
        return -errno;
    return 0;
}

int folder_make(const char *path, mode_t mode)
{
    _auto_free_ char *copy = xstrdup(path);

    for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(copy, 0755) < 0 && errno != EEXIST)
            return -errno;
        *slash = '/';
    }
    return mkdir(path, mode) < 0 && errno != EEXIST ? -errno : 0;
}

DIR *folder_open(int dir_fd, const char *path)
{
    _auto_close_ int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);

    if (folder)
        take_fd(&fd);
    return folder;
}

struct dirent *folder_next(DIR *folder)
{
    struct dirent *entry;

    do
        entry = readdir(folder);
    while (entry && (text_equal(entry->d_name, ".") || text_equal(entry->d_name, "..")));
    return entry;
}

void folder_close(DIR **folder)
{
    if (*folder)
        closedir(*folder);
    *folder = NULL;
}
