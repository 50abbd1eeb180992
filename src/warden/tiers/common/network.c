#include "warden/tiers/common/network.h"

#include "base/file.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>

static int own_namespace_fd = -1;

static int open_own_namespace(void)
{
    return open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
}

int network_prepare(struct error *err)
{
    /* Never closed: the kernel patches its code for the first such program, and again after the last. */
    struct capture kept = CAPTURE_NONE;

    if ((own_namespace_fd = open_own_namespace()) < 0)
        return error_errno(err, "open the worker's network namespace");
    return capture_steer(&kept, own_namespace_fd, err);
}

int network_capture(int pidfd, struct capture *ret, struct error *err)
{
    _auto_(capture_close) struct capture capture = CAPTURE_NONE;

    if (setns(pidfd, CLONE_NEWNET) < 0)
        return error_errno(err, "enter the container's network");

    _auto_close_ int namespace_fd = open_own_namespace();
    int r = namespace_fd < 0 ? error_errno(err, "open the container's network")
                             : capture_open_sockets(&capture, err);
    if (setns(own_namespace_fd, CLONE_NEWNET) < 0)
        abort();
    if (r < 0 || (r = capture_steer(&capture, namespace_fd, err)) < 0)
        return r;
    *ret = capture_take(&capture);
    return 0;
}

int network_configure_for(pid_t pid, struct error *err)
{
    _auto_close_ int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);

    if (pidfd < 0 || setns(pidfd, CLONE_NEWNET) < 0)
        return error_errno(err, "enter the container's network");

    int r = file_set(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    r = r < 0 ? error_system(err, r, "open the container's low ports to its users") : capture_add_routes(err);
    if (setns(own_namespace_fd, CLONE_NEWNET) < 0)
        abort();
    return r;
}
