#include "guest/microvm/machine.h"

#include "base/file.h"
#include "base/memory.h"
#include "guest/agent.h"

#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define PORT_TRIES 30000

static const struct {
    const char *type, *path, *options;
    unsigned long flags;
} filesystems[] = {
    {"devtmpfs", "/dev", "mode=755", MS_NOSUID},
    {"devpts", "/dev/pts", "ptmxmode=0666,mode=0620,gid=5", MS_NOSUID | MS_NOEXEC},
    {"tmpfs", "/dev/shm", "mode=1777", MS_NOSUID | MS_NODEV},
    {"proc", "/proc", NULL, MS_NOSUID | MS_NODEV | MS_NOEXEC},
    {"sysfs", "/sys", NULL, MS_NOSUID | MS_NODEV | MS_NOEXEC},
    /* Without that option, each command would wait for the kernel as it enters its cgroup. */
    {"cgroup2", "/sys/fs/cgroup", "favordynmods", MS_NOSUID | MS_NODEV | MS_NOEXEC},
};

static const char *const links[][2] = {
    {"/proc/self/fd", "/dev/fd"},
    {"/proc/self/fd/0", "/dev/stdin"},
    {"/proc/self/fd/1", "/dev/stdout"},
    {"/proc/self/fd/2", "/dev/stderr"},
};

static int mount_filesystems(struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(filesystems); i++) {
        mkdir(filesystems[i].path, 0755);
        if (mount(filesystems[i].type, filesystems[i].path, filesystems[i].type, filesystems[i].flags,
                  filesystems[i].options) < 0)
            return error_errno(err, "mount %s", filesystems[i].path);
    }
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        if (symlink(links[i][0], links[i][1]) < 0)
            return error_errno(err, "make %s", links[i][1]);
    return 0;
}

/* Their names give the order. */
static int load_modules(struct error *err)
{
    _auto_(globfree) glob_t modules = {0};

    glob("/modules/*", 0, NULL, &modules);
    for (size_t i = 0; i < modules.gl_pathc; i++) {
        _auto_close_ int fd = open(modules.gl_pathv[i], O_RDONLY | O_CLOEXEC);

        if (fd < 0 || syscall(SYS_finit_module, fd, "", 0) < 0)
            return error_errno(err, "load %s", modules.gl_pathv[i]);
        unlink(modules.gl_pathv[i]);
    }
    return 0;
}

/* The port's device appears a moment after its driver, and is connected a moment after that. */
static int open_port(int number, int as_fd, struct error *err)
{
    _auto_free_ char *pattern = xasprintf("/dev/vport*p%d", number);

    for (int try = 0; try < PORT_TRIES; try++, usleep(1000)) {
        _auto_(globfree) glob_t found = {0};
        _auto_close_ int fd = glob(pattern, 0, NULL, &found) == 0 ? open(found.gl_pathv[0], O_RDWR) : -1;
        struct pollfd state = {fd, POLLOUT, 0};

        if (fd >= 0 && poll(&state, 1, 0) > 0 && state.revents == POLLOUT)
            return fd == as_fd ? take_fd(&fd) : dup2(fd, as_fd);
    }
    return error_set(err, -ENODEV, "virtio port %d has not appeared", number);
}

int devices_set_up(struct error *err)
{
    if (mount_filesystems(err) < 0 || load_modules(err) < 0 || open_port(1, CHANNEL_FD_FROM_HOST, err) < 0)
        return err->code;
    /* Any poll of a port takes what has arrived off its ring, and the interrupt then wakes nobody. Through a
     * second descriptor, which does not ask for input, that would leave the agent asleep beside a request. */
    duties.to_host_fd = CHANNEL_FD_FROM_HOST;
    return MIN_OF(open_port(2, SIDE_FD, err), 0);
}
