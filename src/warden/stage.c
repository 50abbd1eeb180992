#include "warden/stage.h"

#include "base/file.h"
#include "base/memory.h"

#include <fcntl.h>
#include <libgen.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

int pivot_here(void)
{
    return syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0 ? -errno
                                                                                                   : 0;
}

int mount_of(const char *path, bool is_writable)
{
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
                                                (is_writable ? 0 : MOUNT_ATTR_RDONLY)};
    _auto_close_ int tree = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

    return tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0
               ? -1
               : take_fd(&tree);
}

static int attach(int tree, const char *name, struct error *err)
{
    if (mkdir(name + 1, 0755) < 0 || move_mount(tree, "", AT_FDCWD, name + 1, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_errno(err, "mount %s in the worker's root", name);
    return 0;
}

static int borrow(const char *path, struct error *err)
{
    _auto_free_ char *parent = xstrdup(path + 1);
    char target[PATH_MAX] = "";
    struct stat st;

    /* One that is there came with a folder above it. */
    if (lstat(path, &st) < 0 || access(path + 1, F_OK) == 0)
        return 0;
    if (S_ISLNK(st.st_mode))
        return readlink(path, target, sizeof target - 1) < 0 || symlink(target, path + 1) < 0
                   ? error_errno(err, "copy %s into the worker's root", path)
                   : 0;
    if (folder_make(S_ISDIR(st.st_mode) ? parent : dirname(parent), 0755) < 0 ||
        (!S_ISDIR(st.st_mode) && mknod(path + 1, S_IFREG, 0) < 0) ||
        mount(path, path + 1, NULL, MS_BIND | MS_REC, NULL) < 0)
        return error_errno(err, "mount %s in the worker's root", path);
    return 0;
}

int stage_enter(const struct site *site, const char *const *host_paths, struct error *err)
{
    int r;

    /* Never closed: we reach the cgroups through this namespace, and may finish a request after the
     * supervisor's end. */
    if (open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC) < 0 || unshare(CLONE_NEWNS) < 0 ||
        chdir(site->state.path) < 0)
        return error_errno(err, "give the worker a mount namespace");

    _auto_close_ int pool = open_tree(AT_FDCWD, "pool", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    _auto_close_ int templates = open_tree(AT_FDCWD, "templates", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    _auto_close_ int tiers = mount_of(TIERS_FOLDER, false);
    _auto_close_ int cpus =
        open_tree(AT_FDCWD, "/sys/devices/system/cpu", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (pool < 0 || templates < 0 || cpus < 0)
        return error_errno(err, "find the pool, the templates and /sys for the worker");

    if (mount("hutch", "pool", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=1m") < 0 || chdir("pool") < 0)
        return error_errno(err, "make the worker's root");
    if ((r = attach(pool, STAGE_POOL, err)) < 0 || (r = attach(templates, STAGE_TEMPLATES, err)) < 0 ||
        (tiers >= 0 && (r = attach(tiers, STAGE_TIERS, err)) < 0) ||
        (r = attach(cpus, STAGE_HOST_CPUS, err)) < 0)
        return r;
    if (mkdir("proc", 0755) < 0 || mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return error_errno(err, "mount /proc in the worker's root");
    for (; *host_paths; host_paths++)
        if ((r = borrow(*host_paths, err)) < 0)
            return r;
    r = pivot_here();
    return r < 0 ? error_system(err, r, "enter the worker's root") : 0;
}
