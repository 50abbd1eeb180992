#include "warden/tiers/common/identity.h"

#include "base/file.h"
#include "base/memory.h"
#include "warden/uid_ranges.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define RANGE_MAP "0 %u %u"

void act_as(uid_t uid)
{
    if (setresgid(uid, uid, 0) < 0 || setresuid(uid, uid, 0) < 0)
        abort();
}

/* The kernel takes it in one write, which may be longer than file_set() makes. */
static int set_map(int proc_fd, const char *name, const char *map)
{
    _auto_close_ int fd = openat(proc_fd, name, O_WRONLY | O_CLOEXEC);

    return fd < 0 ? -1 : fd_write_all(fd, map, strlen(map));
}

static int set_maps(pid_t pid, const char *uids, const char *gids, struct error *err)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/%d", pid);
    _auto_close_ int proc = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (proc < 0 || set_map(proc, "uid_map", uids) < 0 || set_map(proc, "gid_map", gids) < 0)
        return error_errno(err, "map the container's uids");

    int fd = openat(proc, "ns/user", O_RDONLY | O_CLOEXEC);
    return fd < 0 ? error_errno(err, "open the container's user namespace") : fd;
}

int user_namespace_map(pid_t pid, uid_t first_uid, struct error *err)
{
    _auto_free_ char *map = xasprintf(RANGE_MAP, first_uid, UID_RANGE_SIZE);

    return set_maps(pid, map, map, err);
}

int user_namespace_for_range(uid_t first_uid, struct error *err)
{
    _auto_free_ char *map = xasprintf(RANGE_MAP, first_uid, UID_RANGE_SIZE);

    return user_namespace_with_maps(map, map, err);
}

int user_namespace_with_maps(const char *uids, const char *gids, struct error *err)
{
    int ends[2];
    char byte;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");

    _auto_close_ int its_end = ends[0], our_end = ends[1];
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid == 0)
        _exit(close(our_end) < 0 || read(its_end, &byte, 1) < 0);
    if (pid < 0)
        return error_errno(err, "make a user namespace");

    int fd = set_maps(pid, uids, gids, err);
    close_fd(&our_end);
    waitpid(pid, NULL, 0);
    return fd;
}
