#include "namespaces.h"

#include "base/file.h"
#include "base/memory.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)

static int map_ids(pid_t pid)
{
    _auto_free_ char *uids = xasprintf("/proc/%d/uid_map", pid);
    _auto_free_ char *gids = xasprintf("/proc/%d/gid_map", pid);
    int r = file_set(AT_FDCWD, uids, "0 0 65536");

    return r < 0 ? r : file_set(AT_FDCWD, gids, "0 0 65536");
}

pid_t namespaces_spawn(int more_flags, enter_function *enter, const void *argument, struct error *err)
{
    struct clone_args arguments = {.flags = NAMESPACES | more_flags, .exit_signal = SIGCHLD};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");
    _auto_close_ int read_end = ends[0], write_end = ends[1];

    pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    if (pid < 0)
        return error_errno(err, "clone a container");
    if (pid == 0) {
        char byte;

        close(write_end);
        const char *step = read(read_end, &byte, 1) == 1 ? enter(argument) : "wait for the id maps";
        fprintf(stderr, "hutch-bench: cannot %s: %s\n", step, strerror(errno));
        _exit(1);
    }

    int r = map_ids(pid);
    if (r == 0)
        r = fd_write_all(write_end, "", 1);
    if (r == 0)
        return pid;
    close_fd(&write_end);
    waitpid(pid, NULL, 0);
    return error_system(err, r, "map a container's ids");
}

bool namespaces_change_root(void)
{
    return mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0 &&
           syscall(SYS_pivot_root, ".", ".") == 0 && umount2(".", MNT_DETACH) == 0;
}
