#include "warden/tiers/container/container.h"

#include "base/file.h"
#include "base/random.h"
#include "base/text.h"
#include "warden/embedded.h"
#include "warden/tiers/common/agent_process.h"
#include "warden/tiers/common/common.h"
#include "warden/tiers/common/details.h"
#include "warden/tiers/common/first_process.h"
#include "warden/tiers/common/identity.h"
#include "warden/tiers/common/network.h"
#include "warden/tiers/common/overlay.h"
#include "warden/tiers/common/pipes.h"
#include "warden/tiers/container/criu.h"
#include "warden/tiers/container/execs.h"
#include "warden/tiers/container/init.h"
#include "warden/tiers/container/memory.h"
#include "warden/tiers/container/system_mounts.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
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
    struct details details;
    int pidfd;
    int init_fd;
    struct channel_pipes pipes;
    struct cgroup_entrance cgroup;
    cpu_set_t processors; /* empty if the host has too many for this */
};

static int probe(const struct config *config, const char *state_dir, struct error *err)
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

/* Its processes map this very file, so their memory can be restored only with it, whatever upgrades come. */
static int keep_agent(const struct site *site, const char *name, struct cursor program)
{
    int folder = site->pool.shelves[SHELF_AGENTS];

    return faccessat(folder, name, F_OK, 0) == 0 ? 0 : file_replace(folder, name, program, 0444);
}

static int equip(const struct site *site, struct error *err)
{
    int r = keep_agent(site, agent_name(), embedded_agent());

    return r < 0 ? error_system(err, r, "keep a copy of the agent") : 0;
}

static int prepare(const struct site *site, bool for_saving, struct error *err)
{
    return system_mounts_prepare(err) ?: for_saving ? criu_prepare(err) : 0;
}

static void birth_free(struct birth *birth)
{
    close_fd(&birth->pidfd);
    close_fd(&birth->init_fd);
    channel_pipes_close(&birth->pipes);
    cgroup_entrance_close(&birth->cgroup);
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
    birth->details.pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    if (birth->details.pid == 0)
        init_run(&(struct init_orders){worker_fd, birth->pipes.from_host, birth->pipes.to_host, birth->launch,
                                       birth->details.boot_id, &common_filter, &birth->processors});
    return birth->details.pid < 0 ? error_errno(err, "start the container's first process") : 0;
}

/*
 * Init has as much to do as we have. In a virtual machine the scheduler takes a halted processor for a busy
 * one, and would have us share this one. Init gives itself all of them back.
 */
static void keep_init_off_this_processor(const struct birth *birth)
{
    cpu_set_t others = birth->processors;

    CPU_CLR(sched_getcpu(), &others);
    sched_setaffinity(birth->details.pid, sizeof others, &others);
}

static int make_cgroup(struct birth *birth, struct error *err)
{
    return cgroup_create(&birth->site->cgroups, birth->launch->id, birth->launch->limits, &birth->cgroup,
                         err);
}

/* Until the last message, init runs only our code, and ends by itself if we die. */
static int equip_init(struct birth *birth, struct error *err)
{
    _auto_(rootfs_close) struct rootfs rootfs = ROOTFS_NONE;
    int fds[1 + CONTROLLER_COUNT], r;

    _auto_close_ int user_namespace = user_namespace_map(birth->details.pid, birth->details.first_uid, err);
    if (user_namespace < 0)
        return user_namespace;
    if ((r = message_send(birth->init_fd, "", 1, NULL, 0)) < 0)
        return error_system(err, r, "tell the container of its uids");

    memcpy(birth->details.pipes, birth->pipes.inodes, sizeof birth->details.pipes);
    if ((r = rootfs_make(birth->site, birth->launch, NULL, user_namespace, birth->details.first_uid, &rootfs,
                         err)) < 0 ||
        (!birth->site->cgroups.home.is_v2 && (r = make_cgroup(birth, err)) < 0) ||
        (r = details_record(birth->site, birth->launch, birth->details, err)) < 0)
        return r;

    fds[0] = rootfs.root_fd;
    memcpy(fds + 1, birth->cgroup.tasks_fds, birth->cgroup.tasks_count * sizeof(int));
    r = message_send(birth->init_fd, "", 1, fds, 1 + birth->cgroup.tasks_count);
    if (r == 0 && rootfs.attached_count > 0)
        r = message_send(birth->init_fd, "", 1, rootfs.attached_fds, rootfs.attached_count);
    return r < 0 ? error_system(err, r, "give the container its root") : 0;
}

static int repeat_failure(const struct error *its, struct error *err)
{
    return error_set(err, its->code, "%.*s", (int)sizeof its->message - 1, its->message);
}

/* While init makes ready to run the agent. If this fails, api asks again and is told why. */
static int capture_meanwhile(const struct birth *birth, struct error *err)
{
    struct error its, ignored;

    if (!birth->launch->ret_capture || message_receive(birth->init_fd, &its, sizeof its, NULL, 0) < 0)
        return 0;
    if (its.code < 0)
        return repeat_failure(&its, err);
    network_capture(birth->pidfd, birth->launch->ret_capture, &ignored);
    return 0;
}

/* If init has failed, its own account is the cause of whatever we saw. */
static int hear_from_init(const struct birth *birth, int result, struct error *err)
{
    struct error its;
    int r;

    shutdown(birth->init_fd, SHUT_WR);
    do
        r = message_receive(birth->init_fd, &its, sizeof its, NULL, 0);
    while (r == -ECONNRESET || (r == 0 && its.code == 0));
    return r == 0 && its.code < 0 && (result == 0 || its.code != -EPIPE) ? repeat_failure(&its, err) : result;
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

    /* Programs take it for the machine's life, which for them is the sandbox's. */
    random_uuid(birth.details.boot_id);
    sched_getaffinity(0, sizeof birth.processors, &birth.processors);
    text_copy(birth.details.agent, sizeof birth.details.agent, agent_name());
    if ((site->cgroups.home.is_v2 && (r = make_cgroup(&birth, err)) < 0) ||
        (r = uid_range_claim(&site->uid_ranges, &birth.details.first_uid, err)) < 0)
        return r;
    /* The kernel counts pipes, inotify and more against a namespace's maker, so each gets a maker of its own.
     */
    act_as(birth.details.first_uid);
    r = clone_init(&birth, err);
    act_as(0);
    uid_range_pass(&site->uid_ranges, birth.details.first_uid, r < 0 ? 0 : birth.details.pid);
    if (r < 0)
        return r;

    keep_init_off_this_processor(&birth);
    if ((r = hear_from_init(&birth, equip_init(&birth, err) ?: capture_meanwhile(&birth, err), err)) < 0) {
        agent_process_kill(birth.pidfd);
        agent_process_await_exit(birth.pidfd, &ignored);
        return r;
    }
    for (int i = 0; i < CHANNEL_ENDS; i++)
        ret_channel[i] = take_fd(&birth.pipes.host[i]);
    return 0;
}

const struct tier container_tier = {
    .probe = probe,
    .probe_saving = criu_find,
    .fix_saving = criu_install,
    .extra_host_path = criu.program,
    .equip = equip,
    .prepare = prepare,
    .start = start,
    .reopen = first_process_reopen,
    .capture = first_process_capture,
    .watch_execs = container_watch_execs,
    .set_frozen = first_process_set_frozen,
    .save = container_save,
    .restore = container_restore,
    .describe_runtime = system_mounts_describe,
    .read_agent = system_mounts_read_agent,
    .keep_agent = keep_agent,
    .stop = first_process_stop,
};
