#include "warden/tiers/container/container.h"

#include "base/file.h"
#include "warden/layer.h"
#include "warden/tiers/container/agent_process.h"
#include "warden/tiers/container/filter.h"
#include "warden/tiers/container/init.h"
#include "warden/tiers/container/network.h"
#include "warden/tiers/container/overlay.h"
#include "warden/tiers/container/pipes.h"
#include "warden/tiers/container/system_mounts.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <linux/securebits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define NAMESPACES_AT_CLONE (CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWTIME)

/* A container on its way up. */
struct birth {
    const struct site *site;
    const struct launch *launch;
    uid_t first_uid;
    pid_t pid;
    int pidfd;
    int init_fd;
    struct channel_pipes pipes;
    struct cgroup_entrance cgroup;
};

static struct buffer filter;

static int probe(struct error *err)
{
    struct clone_args arguments = {.flags = NAMESPACES_AT_CLONE | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |
                                            CLONE_NEWCGROUP,
                                   .exit_signal = SIGCHLD};
    pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);

    if (pid == 0)
        _exit(EXIT_SUCCESS);
    if (pid < 0)
        return error_errno(err, "make namespaces (user.max_user_namespaces must be above 0)");
    waitpid(pid, NULL, 0);

    _auto_close_ int overlay = fsopen("overlay", FSOPEN_CLOEXEC);
    if (overlay < 0)
        return error_errno(err, "use overlayfs (try \"hutch doctor --fix modules\")");
    if (prctl(PR_GET_SECCOMP) < 0)
        return error_set(err, -ENOSYS, "this kernel has no seccomp: use your distribution's kernel");
    return 0;
}

static int prepare(const struct site *site, struct error *err)
{
    int r;

    /* We take on a container's uid for moments, and need our capabilities meanwhile. */
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0)
        return error_errno(err, "set the worker's secure bits");
    if ((r = system_mounts_prepare(err)) < 0 || (r = overlay_prepare(err)) < 0 ||
        (r = network_prepare(err)) < 0)
        return r;
    return container_filter_compile(&filter, err);
}

static void birth_free(struct birth *birth)
{
    close_fd(&birth->pidfd);
    close_fd(&birth->init_fd);
    channel_pipes_close(&birth->pipes);
    cgroup_entrance_close(&birth->cgroup);
}

static void act_as(uid_t uid)
{
    if (setresgid(uid, uid, 0) < 0 || setresuid(uid, uid, 0) < 0)
        abort();
}

static int clone_init(struct birth *birth, struct error *err)
{
    struct clone_args arguments = {.flags = NAMESPACES_AT_CLONE | CLONE_PIDFD,
                                   .pidfd = (uintptr_t)&birth->pidfd,
                                   .exit_signal = SIGCHLD};
    int ends[2];
    int r = channel_pipes_make(&birth->pipes, err);

    if (r < 0)
        return r;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "make a socket for the container");
    birth->init_fd = ends[0];

    _auto_close_ int worker_fd = ends[1];
    if (birth->cgroup.clone_into_fd >= 0) {
        arguments.flags |= CLONE_INTO_CGROUP;
        arguments.cgroup = (uint64_t)birth->cgroup.clone_into_fd;
    }
    birth->pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    if (birth->pid == 0)
        init_run(&(struct init_orders){worker_fd, birth->pipes.from_host, birth->pipes.to_host,
                                       birth->launch->limits, &filter});
    return birth->pid < 0 ? error_errno(err, "start the container's first process") : 0;
}

/* Returns a descriptor of its user namespace. */
static int map_uids(const struct birth *birth, struct error *err)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/%d", birth->pid);
    _auto_close_ int proc = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (proc < 0 || file_set(proc, "uid_map", "0 %u %u", birth->first_uid, UID_RANGE_SIZE) < 0 ||
        file_set(proc, "gid_map", "0 %u %u", birth->first_uid, UID_RANGE_SIZE) < 0 ||
        message_send(birth->init_fd, "", 1, NULL, 0) < 0)
        return error_errno(err, "map the container's uids");

    int fd = openat(proc, "ns/user", O_RDONLY | O_CLOEXEC);
    return fd < 0 ? error_errno(err, "open the container's user namespace") : fd;
}

static int write_record(const struct birth *birth, struct error *err)
{
    _auto_(record_free) struct record record = {birth->launch->id, ISOLATION_CONTAINER,
                                                birth->site->cgroups.home, NULL};
    uint64_t start_time;
    int r = process_start_time(birth->pid, &start_time);

    if (r < 0)
        return error_system(err, r, "look at the container's first process");
    record.details =
        json_pack("{si sI sI s[II]}", "pid", birth->pid, "start_time", (json_int_t)start_time, "first_uid",
                  (json_int_t)birth->first_uid, "pipes", (json_int_t)birth->pipes.inodes[CHANNEL_READ_END],
                  (json_int_t)birth->pipes.inodes[CHANNEL_WRITE_END]);
    return record_write(birth->site, &record, err);
}

static int make_cgroup(struct birth *birth, struct error *err)
{
    return cgroup_create(&birth->site->cgroups, birth->launch->id, birth->launch->limits, &birth->cgroup,
                         err);
}

/* Until the last message, init runs only our code, and ends by itself if we die. */
static int equip_init(struct birth *birth, struct error *err)
{
    const struct launch *launch = birth->launch;
    int fds[1 + CONTROLLER_COUNT], r;

    _auto_close_ int user_namespace = map_uids(birth, err);
    if (user_namespace < 0)
        return user_namespace;
    if ((r = overlay_ready_layer(birth->site, launch, err)) < 0)
        return r;

    _auto_close_ int root = overlay_mount(launch, user_namespace, birth->first_uid, err);
    if (root < 0)
        return root;
    if ((r = layer_limit(&birth->site->pool, launch->id, launch->limits->disk, err)) < 0 ||
        (!birth->site->cgroups.home.is_v2 && (r = make_cgroup(birth, err)) < 0) ||
        (r = write_record(birth, err)) < 0)
        return r;

    fds[0] = root;
    memcpy(fds + 1, birth->cgroup.tasks_fds, birth->cgroup.tasks_count * sizeof(int));
    r = message_send(birth->init_fd, "", 1, fds, 1 + birth->cgroup.tasks_count);
    return r < 0 ? error_system(err, r, "give the container its root") : 0;
}

/* If init has failed, its own account is the cause of whatever we saw. */
static int hear_from_init(const struct birth *birth, int result, struct error *err)
{
    struct error its;

    shutdown(birth->init_fd, SHUT_WR);
    int r = message_receive(birth->init_fd, &its, sizeof its, NULL, 0);
    if (r == -ECONNRESET)
        r = message_receive(birth->init_fd, &its, sizeof its, NULL, 0);
    if (r == 0 && its.code < 0 && (result == 0 || its.code != -EPIPE))
        return error_set(err, its.code, "%.*s", (int)sizeof its.message - 1, its.message);
    return result;
}

static int start(const struct site *site, const struct launch *launch, int ret_channel[CHANNEL_ENDS],
                 struct error *err)
{
    _auto_(birth_free) struct birth birth = {.site = site,
                                             .launch = launch,
                                             .pidfd = -1,
                                             .init_fd = -1,
                                             .pipes = CHANNEL_PIPES_NONE,
                                             .cgroup.clone_into_fd = -1};
    struct error ignored;
    int r;

    if ((site->cgroups.home.is_v2 && (r = make_cgroup(&birth, err)) < 0) ||
        (r = uid_range_claim(&site->uid_ranges, &birth.first_uid, err)) < 0)
        return r;
    /* The kernel counts pipes, inotify and more against a namespace's maker, so each gets a maker of its own.
     */
    act_as(birth.first_uid);
    r = clone_init(&birth, err);
    act_as(0);
    uid_range_pass(&site->uid_ranges, birth.first_uid, r < 0 ? 0 : birth.pid);
    if (r < 0)
        return r;

    if ((r = hear_from_init(&birth, equip_init(&birth, err), err)) < 0) {
        agent_process_kill(birth.pidfd);
        agent_process_await_exit(birth.pidfd, &ignored);
        return r;
    }
    for (int i = 0; i < CHANNEL_ENDS; i++)
        ret_channel[i] = take_fd(&birth.pipes.host[i]);
    return 0;
}

static uint64_t detail(const struct record *record, const char *name)
{
    return (uint64_t)json_integer_value(json_object_get(record->details, name));
}

static int open_agent(const struct record *record, struct error *err)
{
    return agent_process_open((pid_t)detail(record, "pid"), detail(record, "start_time"), err);
}

static int reopen(const struct site *site, const struct record *record, int ret_channel[CHANNEL_ENDS],
                  struct error *err)
{
    _auto_close_ int pidfd = open_agent(record, err);
    uint64_t inodes[CHANNEL_ENDS];

    if (pidfd < 0)
        return pidfd;
    for (size_t i = 0; i < CHANNEL_ENDS; i++)
        inodes[i] =
            (uint64_t)json_integer_value(json_array_get(json_object_get(record->details, "pipes"), i));
    /* In case /run was emptied meanwhile. */
    uid_range_pass(&site->uid_ranges, (uid_t)detail(record, "first_uid"), (pid_t)detail(record, "pid"));
    return channel_pipes_reopen((pid_t)detail(record, "pid"), inodes, ret_channel, err);
}

static int capture(const struct site *site, const struct record *record, struct capture *ret,
                   struct error *err)
{
    _auto_close_ int pidfd = open_agent(record, err);

    return pidfd < 0 ? pidfd : network_capture(pidfd, ret, err);
}

static int set_frozen(const struct site *site, const struct record *record, bool frozen, struct error *err)
{
    return cgroup_set_frozen(record_cgroup(site, record), frozen, err);
}

static int stop(const struct site *site, const struct record *record, struct error *err)
{
    _auto_close_ int pidfd = open_agent(record, err);

    if (pidfd < 0)
        return pidfd;
    agent_process_kill(pidfd);
    /* On v1 a frozen process cannot even die. */
    if (!record->cgroup_home.is_v2)
        set_frozen(site, record, false, err);
    return agent_process_await_exit(pidfd, err);
}

const struct tier container_tier = {
    .probe = probe,
    .prepare = prepare,
    .start = start,
    .after_start = overlay_tidy,
    .reopen = reopen,
    .capture = capture,
    .set_frozen = set_frozen,
    .stop = stop,
};
