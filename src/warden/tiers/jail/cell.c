#include "warden/tiers/jail/cell.h"

#include "base/file.h"
#include "base/memory.h"
#include "warden/program.h"
#include "warden/stage.h"

#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <linux/keyctl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static int make_mount_point(const char *path, bool is_folder)
{
    if (access(path, F_OK) == 0)
        return 0;
    return is_folder ? mkdir(path, 0755) : mknod(path, S_IFREG, 0);
}

static int borrow(const struct jail_entry *entry, const char *path)
{
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID};
    char target[PATH_MAX] = "";
    struct stat st;

    if (lstat(entry->source, &st) < 0)
        return errno == ENOENT ? 0 : -1;
    if (S_ISLNK(st.st_mode))
        return readlink(entry->source, target, sizeof target - 1) < 0 ? -1 : symlink(target, path);
    if (make_mount_point(path, S_ISDIR(st.st_mode)) < 0 ||
        mount(entry->source, path, NULL, MS_BIND | MS_REC, NULL) < 0)
        return -1;
    return mount_setattr(AT_FDCWD, path, AT_RECURSIVE, &attributes, sizeof attributes);
}

static int place(const struct jail_entry *entry)
{
    _auto_free_ char *parent = xstrdup(entry->path + 1);
    const char *path = entry->path + 1;
    struct stat st;

    if (folder_make(dirname(parent), 0755) < 0)
        return -1;
    switch (entry->kind) {
    case JAIL_BORROW:
        return borrow(entry, path);
    case JAIL_MOUNT:
        errno = -entry->fd;
        return entry->fd < 0 || fstat(entry->fd, &st) < 0 || make_mount_point(path, S_ISDIR(st.st_mode)) < 0
                   ? -1
                   : move_mount(entry->fd, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH);
    case JAIL_FILE:
        return file_create(AT_FDCWD, path, entry->content, 0555);
    case JAIL_FOLDER:
        return mkdir(path, 0755);
    default:
        return mkdir(path, 0755) < 0 ? -1
                                     : mount("proc", path, "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL);
    }
}

static int make_root(const struct jail *jail, struct error *err)
{
    if (mount("hutch", JAIL_ROOT, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=24m,nr_inodes=1k") < 0 ||
        chdir(JAIL_ROOT) < 0)
        return error_errno(err, "make the jail's root");
    for (size_t i = 0; i < jail->entry_count; i++)
        if (place(&jail->entries[i]) < 0)
            return error_errno(err, "put %s into the jail", jail->entries[i].path);

    int r = pivot_here();
    return r < 0           ? error_system(err, r, "enter the jail's root")
           : jail->furnish ? jail->furnish(jail, err)
                           : 0;
}

static int leave_host(const struct cell *cell, struct error *err)
{
    child_reset_signals();
    /* A core limit of 1 also keeps dumps from a crash handler on the host, which would run as root. */
    if (cgroup_enter(cell->cgroup) < 0 ||
        unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP) < 0 || setsid() < 0 ||
        setgroups(0, NULL) < 0 || setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0 ||
        prctl(PR_SET_SECUREBITS, 0) < 0)
        return error_errno(err, "make the jail's namespaces");
    setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1});
    /* The operator's session keyring is inherited whatever the uid, and QEMU's filter allows keyctl. */
    if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 && errno != ENOSYS && errno != EPERM)
        return error_errno(err, "give the jail a keyring of its own");
    return capture_add_routes(err);
}

static int execute_monitor(struct cell *cell, struct error *err)
{
    int program = memory_file(cell->jail->monitor);
    int *others[] = {&program, &cell->worker_fd};
    bool ok = true;

    cell->fds[STDIN_FILENO] = cell->fds[STDOUT_FILENO] = cell->fds[STDERR_FILENO] = open("/dev/null", O_RDWR);
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        ok = ok && (*others[i] = fcntl(*others[i], F_DUPFD_CLOEXEC, MONITOR_FD_END)) >= 0;
    if (ok && fd_arrange(cell->fds, MONITOR_FD_END) == 0)
        execveat(program, "", (char *[]){"hutch-monitor", NULL}, (char *[]){NULL}, AT_EMPTY_PATH);
    return error_errno(err, "start the monitor");
}

void cell_run(struct cell *cell)
{
    struct error err = {0};
    char byte;

    if (message_receive(cell->worker_fd, &byte, 1, NULL, 0) == 0 && leave_host(cell, &err) == 0 &&
        make_root(cell->jail, &err) == 0)
        execute_monitor(cell, &err);
    message_send(cell->worker_fd, &err, sizeof err, NULL, 0);
    _exit(EXIT_FAILURE);
}
