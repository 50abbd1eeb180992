/* What the server asks an aide about a tree that is mounted in it. */
#include "guest/chores/chores.h"

#include "base/file.h"
#include "base/memory.h"
#include "guest/user.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

int chore_print_ids(char **arguments, struct error *err)
{
    struct user user;

    if (chroot(arguments[0]) < 0)
        return error_errno(err, "enter '%s'", arguments[0]);
    if (user_find(arguments[1], &user, err) < 0)
        return err->code;
    return dprintf(STDOUT_FILENO, "%u:%u", user.uid, user.gid) < 0 ? error_errno(err, "tell the user's ids")
                                                                   : 0;
}

/* Returns a descriptor for no more than to look at it. Sets errno. */
static int find(const char *root, const char *path, int *ret_folder, char **ret_name)
{
    _auto_close_ int fd = open(root, O_PATH | O_CLOEXEC);

    for (struct cursor rest = cursor_of_string(path), part; fd >= 0 && cursor_field(&rest, '/', &part);) {
        if (part.size == 0)
            continue;
        close_fd(ret_folder);
        free(*ret_name);
        *ret_folder = take_fd(&fd);
        *ret_name = xmemdup(part.data, part.size);
        errno = ENOENT;
        if (!cursor_equals(part, ".."))
            fd = openat(*ret_folder, *ret_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    }
    return take_fd(&fd);
}

static int send_head(mode_t mode, off_t size)
{
    return dprintf(STDOUT_FILENO, "%o %lld\n", mode, (long long)size) < 0 ? -errno : 0;
}

static int send_link(int fd, mode_t mode)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(fd, "", target, sizeof target);

    return size < 0 ? -errno : send_head(mode, size) ?: fd_write_all(STDOUT_FILENO, target, (size_t)size);
}

static int send_file(int folder_fd, const char *name)
{
    _auto_close_ int fd = openat(folder_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    char piece[64 * KIB];
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0)
        return -errno;

    int r = send_head(st.st_mode, st.st_size);
    for (off_t left = st.st_size; r == 0 && left > 0;) {
        ssize_t n = read(fd, piece, (size_t)MIN_OF(left, (off_t)sizeof piece));

        /* Only a file of the host's can shrink meanwhile. */
        if (n <= 0)
            return n < 0 ? -errno : -ESTALE;
        r = fd_write_all(STDOUT_FILENO, piece, (size_t)n);
        left -= n;
    }
    return r;
}

static int send_one(const char *root, const char *path)
{
    _auto_close_ int folder = -1;
    _auto_free_ char *name = NULL;
    _auto_close_ int fd = find(root, path, &folder, &name);
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG ? send_head(0, 0) : -errno;
    return S_ISREG(st.st_mode) && name ? send_file(folder, name)
           : S_ISLNK(st.st_mode)       ? send_link(fd, st.st_mode)
                                       : send_head(st.st_mode, 0);
}

int chore_send_files(char **arguments, struct error *err)
{
    _auto_buffer_ struct buffer paths = {0};
    int r = fd_read_all(STDIN_FILENO, 16 * MIB, &paths);
    const char *path;

    if (r < 0)
        return error_system(err, r, "read the list of files");
    for (struct cursor rest = buffer_cursor(&paths); cursor_string(&rest, &path);)
        if ((r = send_one(arguments[0], path)) < 0)
            return error_system(err, r, "read '%.200s'", path);
    return 0;
}
