#include "warden/tiers/jail/jail.h"

#include "base/file.h"
#include "base/memory.h"
#include "warden/stage.h"
#include "warden/tiers/common/common.h"
#include "warden/tiers/common/details.h"
#include "warden/tiers/common/identity.h"
#include "warden/tiers/common/pipes.h"
#include "warden/tiers/jail/cell.h"
#include "warden/tiers/jail/requests.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

static const struct {
    const char *path;
    unsigned major, minor;
} devices[] = {
    {JAIL_DEVICES "/null", 1, 3},   {JAIL_DEVICES "/zero", 1, 5},    {JAIL_DEVICES "/full", 1, 7},
    {JAIL_DEVICES "/random", 1, 8}, {JAIL_DEVICES "/urandom", 1, 9}, {JAIL_DEVICES "/tty", 5, 0},
    {JAIL_DEVICES "/kvm", 10, 232},
};

/* What a start holds on to. */
struct arrival {
    struct channel_pipes pipes;
    struct cgroup_entrance cgroup;
    int requests[2], link[2], plan_fd;
};

int jails_prepare(struct error *err)
{
    if (access(JAIL_ROOT, F_OK) == 0)
        return 0;
    if (folder_make(JAIL_ROOT, 0755) < 0 || mkdir(JAIL_DEVICES, 0755) < 0 ||
        mount("hutch", JAIL_DEVICES, "tmpfs", MS_NOSUID | MS_NOEXEC, "mode=755,size=4k") < 0)
        return error_errno(err, "make the jails' folders");
    for (size_t i = 0; i < ARRAY_SIZE(devices); i++)
        if (mknod(devices[i].path, S_IFCHR, makedev(devices[i].major, devices[i].minor)) < 0 ||
            chmod(devices[i].path, 0666) < 0)
            return error_errno(err, "make %s", devices[i].path);
    return 0;
}

int jail_open(struct jail *jail, const struct site *site, const struct launch *launch, struct error *err)
{
    *jail = (struct jail){.launch = launch,
                          .limits = *launch->limits,
                          .plan = {.order = {.memory = launch->limits->memory, .pids = launch->limits->pids},
                                   .hang_timeout_ms = site->config->hang_timeout_ms}};
    if (uid_range_claim(&site->uid_ranges, &jail->first_uid, err) < 0)
        return err->code;
    jail->claimed_from = &site->uid_ranges;
    return 0;
}

void jail_close(struct jail *jail)
{
    if (jail->claimed_from)
        uid_range_pass(jail->claimed_from, jail->first_uid, 0);
    for (size_t i = 0; i < jail->entry_count; i++)
        if (jail->entries[i].kind == JAIL_MOUNT)
            close_fd(&jail->entries[i].fd);
    json_decref(jail->own_details);
    buffer_free(&jail->arguments);
    buffer_free(&jail->trees);
    *jail = (struct jail){0};
}

void jail_add(struct jail *jail, struct jail_entry entry, const char *path_format, ...)
{
    va_list arguments;

    if (jail->entry_count == JAIL_ENTRIES_MAX)
        abort();
    if (entry.kind == JAIL_MOUNT && entry.fd < 0)
        entry.fd = -errno;
    va_start(arguments, path_format);
    vsnprintf(entry.path, sizeof entry.path, path_format, arguments);
    va_end(arguments);
    jail->entries[jail->entry_count++] = entry;
}

void jail_add_device(struct jail *jail, const char *name, bool stays)
{
    for (size_t i = 0; i < ARRAY_SIZE(devices); i++)
        if (strcmp(devices[i].path + sizeof JAIL_DEVICES, name) == 0)
            jail_add(jail, (struct jail_entry){JAIL_BORROW, .source = devices[i].path, .stays = stays},
                     "/dev/%s", name);
}

/* The worker opens it, since the pool is closed to the jail's uids. */
void jail_add_saved(struct jail *jail, const char *folder)
{
    jail->plan.is_restore = true;
    jail_add(jail, (struct jail_entry){JAIL_MOUNT, .fd = mount_of(folder, false)}, JAIL_SAVED);
}

static int write_plan(const struct jail *jail)
{
    _auto_buffer_ struct buffer plan = {0}, mounts = {0};

    for (size_t i = jail->entry_count; i-- > 0;)
        if (!jail->entries[i].stays)
            buffer_add_string(&mounts, jail->entries[i].path);
    buffer_add(&plan, &jail->plan, sizeof jail->plan);
    buffer_add_blob(&plan, buffer_cursor(&jail->arguments));
    buffer_add_blob(&plan, buffer_cursor(&mounts));
    buffer_add_blob(&plan, buffer_cursor(&jail->trees));
    buffer_add_blob(&plan, buffer_cursor(&common_filter));
    return memory_file(buffer_cursor(&plan));
}

static void arrival_free(struct arrival *arrival)
{
    channel_pipes_close(&arrival->pipes);
    cgroup_entrance_close(&arrival->cgroup);
    close_fd(&arrival->plan_fd);
    for (int i = 0; i < 2; i++) {
        close_fd(&arrival->requests[i]);
        close_fd(&arrival->link[i]);
    }
}

static int make_channel_socket(struct channel_pipes *pipes, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return error_errno(err, "make the channel's socket");
    pipes->host[CHANNEL_READ_END] = ends[0];
    pipes->from_host = ends[1];
    return (pipes->to_host = fcntl(ends[1], F_DUPFD_CLOEXEC, 0)) < 0
               ? error_errno(err, "make the channel's socket")
               : 0;
}

/* The supervisor is its parent, since a worker that runs other programs cannot leave its children to the
 * kernel. */
static pid_t clone_cell(const struct jail *jail, struct arrival *arrival, struct error *err)
{
    struct clone_args arguments = {.flags = CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_PARENT};

    if ((jail->is_outlet ? make_channel_socket : channel_pipes_make)(&arrival->pipes, err) < 0)
        return err->code;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, arrival->requests) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, arrival->link) < 0 ||
        (arrival->plan_fd = write_plan(jail)) < 0)
        return error_errno(err, "prepare the jail");
    if (arrival->cgroup.clone_into_fd >= 0) {
        arguments.flags |= CLONE_INTO_CGROUP;
        arguments.cgroup = (uint64_t)arrival->cgroup.clone_into_fd;
    }

    pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    if (pid == 0) {
        close(arrival->link[0]);
        cell_run(&(struct cell){jail,
                                &arrival->cgroup,
                                arrival->link[1],
                                {[CHANNEL_FD_FROM_HOST] = arrival->pipes.from_host,
                                 arrival->pipes.to_host,
                                 arrival->requests[0],
                                 arrival->requests[1],
                                 arrival->plan_fd}});
    }
    close_fd(&arrival->link[1]);
    return pid < 0 ? error_errno(err, "start the jail's first process") : pid;
}

static int release_cell(int link_fd, struct error *err)
{
    struct error its;

    if (message_send(link_fd, "", 1, NULL, 0) == 0 &&
        message_receive(link_fd, &its, sizeof its, NULL, 0) == 0)
        return error_set(err, its.code, "%.*s", (int)sizeof its.message - 1, its.message);
    return 0;
}

int jail_start(struct jail *jail, const struct site *site, int ret_channel[CHANNEL_ENDS], struct error *err)
{
    _auto_(arrival_free) struct arrival arrival = {
        CHANNEL_PIPES_NONE, {.clone_into_fd = -1}, {-1, -1}, {-1, -1}, -1};
    struct details details = {.first_uid = jail->first_uid, .own = jail->own_details};

    if (cgroup_create(&site->cgroups, jail->launch->id, &jail->limits, &arrival.cgroup, err) < 0)
        return err->code;
    act_as(jail->first_uid);
    details.pid = clone_cell(jail, &arrival, err);
    act_as(0);
    if (details.pid < 0)
        return details.pid;
    uid_range_pass(take_pointer(&jail->claimed_from), jail->first_uid, details.pid);
    memcpy(details.pipes, arrival.pipes.inodes, sizeof details.pipes);

    _auto_close_ int user_namespace = user_namespace_map(details.pid, jail->first_uid, err);
    if (user_namespace < 0 || details_record(site, jail->launch, details, err) < 0 ||
        release_cell(arrival.link[0], err) < 0 ||
        (!jail->is_outlet && monitor_ask_by_id(site, jail->launch->id, MONITOR_AWAIT, err) < 0))
        return err->code;
    for (int i = 0; i < CHANNEL_ENDS; i++)
        ret_channel[i] = take_fd(&arrival.pipes.host[i]);
    return 0;
}
