#include "bare.h"

#include "base/file.h"
#include "base/memory.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define NAMESPACES                                                                                           \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |               \
     CLONE_NEWCGROUP)

static char *folder_of(const struct scratch *scratch, unsigned number, const char *name)
{
    return xasprintf("%s/bare-%u/%s", scratch->path, number, name);
}

int bare_prepare(const struct scratch *scratch, unsigned number, struct error *err)
{
    static const char *const names[] = {"upper", "work", "root"};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        _auto_free_ char *path = folder_of(scratch, number, names[i]);
        int r = folder_make(path, 0755);

        if (r < 0)
            return error_system(err, r, "make %s", path);
    }
    return 0;
}

/* Returns only if it fails, with the step that did. */
static const char *enter_and_run(const char *folder, const char *program, int mapped_fd)
{
    char byte;

    if (read(mapped_fd, &byte, 1) != 1)
        return "wait for the id maps";
    if (chdir(folder) < 0 || mount("overlay", "root", "overlay", 0,
                                   "lowerdir=../rootfs,upperdir=upper,workdir=work,userxattr,volatile") < 0)
        return "mount the overlay";
    if (chdir("root") < 0 || mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return "mount proc";
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
        return "change the root";
    execve(program, (char *[]){(char *)program, NULL}, (char *[]){NULL});
    return "run the program";
}

static int map_ids(pid_t pid)
{
    _auto_free_ char *uids = xasprintf("/proc/%d/uid_map", pid);
    _auto_free_ char *gids = xasprintf("/proc/%d/gid_map", pid);
    int r = file_set(AT_FDCWD, uids, "0 0 65536");

    return r < 0 ? r : file_set(AT_FDCWD, gids, "0 0 65536");
}

int bare_run(const struct scratch *scratch, unsigned number, const char *program, struct error *err)
{
    struct clone_args arguments = {.flags = NAMESPACES, .exit_signal = SIGCHLD};
    _auto_free_ char *folder = folder_of(scratch, number, "");
    int ends[2], status;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");
    _auto_close_ int read_end = ends[0], write_end = ends[1];

    pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    if (pid < 0)
        return error_errno(err, "clone the bare container");
    if (pid == 0) {
        close(write_end);
        const char *step = enter_and_run(folder, program, read_end);
        fprintf(stderr, "hutch-bench: cannot %s: %s\n", step, strerror(errno));
        _exit(1);
    }

    int r = map_ids(pid);
    if (r == 0)
        r = fd_write_all(write_end, "", 1);
    close_fd(&write_end);
    if (waitpid(pid, &status, 0) < 0)
        return error_errno(err, "wait for the bare container");
    if (r < 0)
        return error_system(err, r, "map the bare container's ids");
    return status == 0 ? 0 : error_set(err, -EIO, "the bare container failed");
}
