#include "warden/tiers/container/init.h"

#include "base/file.h"
#include "base/memory.h"
#include "warden/program.h"
#include "warden/syscall_filter.h"
#include "warden/tiers/common/mount_point.h"
#include "warden/tiers/container/in_place.h"
#include "warden/tiers/container/system_mounts.h"
#include "wire/capture.h"
#include "wire/frame.h"
#include "wire/warden.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define HOST_NAME "sandbox"
#define OPEN_FILES_MAX 65536
#define BIT(capability) (1ULL << (capability))

/* Docker's, less NET_RAW and MKNOD. They count only within the container's user namespace. */
static const uint64_t kept_capabilities =
    BIT(CAP_CHOWN) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_FOWNER) | BIT(CAP_FSETID) | BIT(CAP_KILL) |
    BIT(CAP_SETGID) | BIT(CAP_SETUID) | BIT(CAP_SETPCAP) | BIT(CAP_NET_BIND_SERVICE) | BIT(CAP_SYS_CHROOT) |
    BIT(CAP_AUDIT_WRITE) | BIT(CAP_SETFCAP) | BIT(AGENT_OWN_CAPABILITY);

/* These are made here and not by the clone, so that the worker need not wait for them. */
static int make_other_namespaces(struct error *err)
{
    if (unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0 ||
        sethostname(HOST_NAME, strlen(HOST_NAME)) < 0 || setdomainname("", 0) < 0)
        return error_errno(err, "make the container's namespaces");
    return capture_add_routes(err);
}

static int lower_limit(int resource, rlim_t most)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) < 0)
        return -1;
    limit.rlim_cur = limit.rlim_max = MIN_OF(limit.rlim_max, most);
    return setrlimit(resource, &limit);
}

/* The bounding set takes effect at the exec, so we can go on mounting. */
static int shed_inheritance(const struct limits *limits, struct error *err)
{
    child_reset_signals();
    if (setsid() < 0 || setgroups(0, NULL) < 0 || setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0)
        return error_errno(err, "become the container's root");
    for (int capability = 0; capability < 64; capability++)
        if (!(kept_capabilities & BIT(capability)) && prctl(PR_CAPBSET_DROP, capability) < 0 &&
            errno != EINVAL)
            return error_errno(err, "drop the container's capabilities");

    /* A core limit of 1 also keeps dumps from a crash handler on the host, which would run as root. */
    if (lower_limit(RLIMIT_CORE, 1) < 0 || lower_limit(RLIMIT_NPROC, limits->pids) < 0 ||
        lower_limit(RLIMIT_NOFILE, OPEN_FILES_MAX) < 0 || lower_limit(RLIMIT_RTPRIO, 0) < 0 ||
        lower_limit(RLIMIT_NICE, 0) < 0)
        return error_errno(err, "set the container's resource limits");
    return 0;
}

static int enter_cgroups_and_root(int worker_fd, struct error *err)
{
    int fds[MESSAGE_FDS_MAX];
    char byte;
    int r = message_receive(worker_fd, &byte, 1, fds, ARRAY_SIZE(fds));

    if (r < 0)
        return error_system(err, r, "get the container's root from the worker");
    for (size_t i = 1; i < ARRAY_SIZE(fds) && fds[i] >= 0; i++)
        if (write(fds[i], "0", 1) < 0)
            return error_errno(err, "enter the container's cgroup");
    if (unshare(CLONE_NEWCGROUP) < 0)
        return error_errno(err, "make the container's cgroup namespace");
    return system_mounts_enter(fds[0], err);
}

static int attach_all(const struct init_orders *orders, struct error *err)
{
    const struct launch *launch = orders->launch;
    int fds[ATTACHMENTS_MAX];
    char byte;
    int r =
        launch->attachment_count > 0 ? message_receive(orders->worker_fd, &byte, 1, fds, ARRAY_SIZE(fds)) : 0;

    if (r < 0)
        return error_system(err, r, "get the container's volumes from the worker");
    for (size_t i = 0; i < launch->attachment_count; i++) {
        _auto_close_ int point = mount_point_open("/", launch->attachments[i].path, err);

        if (point < 0)
            return point;
        if (move_mount(fds[i], "", point, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
            return error_errno(err, "mount a volume at %s", launch->attachments[i].path);
    }
    return 0;
}

/* The three descriptors that we need are first moved out of the way of those that the agent expects. */
static int lift_descriptors(struct init_orders *orders)
{
    int *fds[] = {&orders->worker_fd, &orders->from_host_fd, &orders->to_host_fd};

    for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
        if (*fds[i] <= CHANNEL_FD_TO_HOST &&
            (*fds[i] = fcntl(*fds[i], F_DUPFD_CLOEXEC, CHANNEL_FD_TO_HOST + 1)) < 0)
            return -1;
    if (dup2(orders->from_host_fd, CHANNEL_FD_FROM_HOST) < 0 ||
        dup2(orders->to_host_fd, CHANNEL_FD_TO_HOST) < 0)
        return -1;
    fd_close_others((int[]){CHANNEL_FD_FROM_HOST, CHANNEL_FD_TO_HOST, orders->worker_fd}, 3);
    return 0;
}

static int execute_agent(const struct init_orders *orders, struct error *err)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (null < 0 || dup2(null, fd) < 0)
            return error_errno(err, "open the container's /dev/null");
    /* Installed with CAP_SYS_ADMIN and not no_new_privs, which would break sudo. */
    if (filter_install(orders->filter) < 0)
        return error_errno(err, "install the container's seccomp filter");
    if (CPU_COUNT(orders->processors) > 0 &&
        sched_setaffinity(0, sizeof *orders->processors, orders->processors) < 0)
        return error_errno(err, "give the container the server's processors");
    execve(GUEST_AGENT_PATH, (char *[]){"hutch-agent", NULL}, (char *[]){NULL});
    return error_errno(err, "start the container's agent");
}

static int set_up(struct init_orders *orders, struct error *err)
{
    char byte;
    int r;

    if (lift_descriptors(orders) < 0)
        return error_errno(err, "arrange the container's descriptors");
    if ((r = make_other_namespaces(err)) < 0)
        return r;
    if ((r = message_send(orders->worker_fd, &(struct error){0}, sizeof(struct error), NULL, 0)) < 0 ||
        (r = message_receive(orders->worker_fd, &byte, 1, NULL, 0)) < 0)
        return error_system(err, r, "hear from the worker");
    if ((r = shed_inheritance(orders->launch->limits, err)) < 0 ||
        (r = system_mounts_build(orders->launch->limits->memory, orders->boot_id, err)) < 0 ||
        (r = enter_cgroups_and_root(orders->worker_fd, err)) < 0 || (r = attach_all(orders, err)) < 0 ||
        (r = in_place_guard(orders->launch, err)) < 0)
        return r;
    return execute_agent(orders, err);
}

void init_run(const struct init_orders *orders)
{
    struct init_orders own = *orders;
    struct error err = {0};

    set_up(&own, &err);
    message_send(own.worker_fd, &err, sizeof err, NULL, 0);
    _exit(EXIT_FAILURE);
}
