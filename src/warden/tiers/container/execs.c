#include "warden/tiers/container/execs.h"

#include "base/file.h"
#include "base/memory.h"
#include "warden/embedded.h"
#include "warden/program.h"
#include "warden/syscall_filter.h"
#include "warden/tiers/common/details.h"
#include "warden/tiers/common/first_process.h"
#include "warden/tiers/common/identity.h"
#include "wire/execution.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static struct buffer filter;
static int program_fd = -1;

static int prepare(struct error *err)
{
    struct filter_builder builder;

    if (program_fd < 0 && (program_fd = memory_file(embedded_agent())) < 0)
        return error_system(err, program_fd, "load the reader of programs");
    if (filter.size > 0)
        return 0;
    filter_begin(&builder, ENOSYS);
    filter_add(&builder, SCMP_ACT_ALLOW,
               "execveat arch_prctl set_tid_address prctl brk mmap munmap mremap mprotect madvise exit_group "
               "read write close fstat readlink readlinkat poll ppoll sendto nanosleep clock_nanosleep "
               "restart_syscall process_vm_readv");
    filter_add_if(&builder, SCMP_ACT_ALLOW, "openat",
                  SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY));
    return filter_finish(&builder, &filter, err);
}

/* The guest may have put anything at that path, but it leads to one of the container's own mounts. */
static int add_mount(int gate, int root_fd, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    _auto_close_ int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof how);

    if (fd < 0)
        return -errno;

    _auto_free_ char *link = xasprintf("/proc/self/fd/%d", fd);
    return exec_gate_add_mount(gate, link);
}

static int make_gate(const struct details *details, int pidfd, const struct launch *launch, struct error *err)
{
    _auto_free_ char *root = xasprintf("/proc/%d/root", details->pid);
    _auto_close_ int root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);

    /* While it lives, the pid is no other's. */
    if (root_fd < 0 || syscall(SYS_pidfd_send_signal, pidfd, 0, NULL, 0) < 0)
        return error_errno(err, "open the container's root");
    /* The kernel allows each maker only a few. */
    act_as(details->first_uid);
    _auto_close_ int gate = exec_gate_open(err);
    act_as(0);
    if (gate < 0)
        return gate;

    int r;
    if ((r = add_mount(gate, root_fd, "/")) < 0 || (r = add_mount(gate, root_fd, "/dev/shm")) < 0)
        return error_system(err, r, "watch the container's programs with fanotify");
    /* A guest that has moved one away must not thereby turn off the rest. */
    for (size_t i = 0; i < launch->attachment_count; i++)
        add_mount(gate, root_fd, launch->attachments[i].path);
    return take_fd(&gate);
}

/* It becomes the root of the container's user namespace, with the two capabilities that reading takes. */
static int become_reader(int *fds, int pidfd, int *report_fd)
{
    child_reset_signals();
    if (setsid() < 0 || setgroups(0, NULL) < 0 || chroot("/proc") < 0 || chdir("/") < 0 ||
        setns(pidfd, CLONE_NEWUSER) < 0 || setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0)
        return -errno;
    for (int capability = 0; capability < 64; capability++)
        if (capability != CAP_SYS_PTRACE && capability != CAP_DAC_READ_SEARCH &&
            prctl(PR_CAPBSET_DROP, capability) < 0 && errno != EINVAL)
            return -errno;

    int program = fcntl(program_fd, F_DUPFD_CLOEXEC, EXEC_READER_FD_END);
    *report_fd = fcntl(*report_fd, F_DUPFD_CLOEXEC, EXEC_READER_FD_END);
    if (fd_arrange(fds, EXEC_READER_FD_END) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        filter_install(&filter) < 0)
        return -errno;
    syscall(SYS_execveat, program, "", (char *[]){EXEC_READER_NAME, NULL}, (char *[]){NULL}, AT_EMPTY_PATH);
    return -errno;
}

static int start_reader(int gate, int out_fd, int pidfd, struct error *err)
{
    int ends[2], failure = 0;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");

    _auto_close_ int hears = ends[0], tells = ends[1];
    pid_t pid = fork();
    if (pid == 0) {
        /* It has no use for standard streams, and is not to have ours. */
        int fds[EXEC_READER_FD_END] = {pidfd,
                                       pidfd,
                                       pidfd,
                                       [EXEC_READER_FD_GATE] = gate,
                                       [EXEC_READER_FD_OUT] = out_fd,
                                       [EXEC_READER_FD_CONTAINER] = pidfd};

        failure = become_reader(fds, pidfd, &tells);
        _exit(write(tells, &failure, sizeof failure) < 0 ? 2 : EXIT_FAILURE);
    }
    if (pid < 0)
        return error_errno(err, "start the reader of programs");
    close_fd(&tells);
    return TEMP_FAILURE_RETRY(read(hears, &failure, sizeof failure)) == 0
               ? 0
               : error_system(err, failure, "start the reader of programs");
}

int container_watch_execs(const struct record *record, const struct launch *launch, int out_fd,
                          struct error *err)
{
    const struct details details = details_decode(record->details);
    _auto_close_ int pidfd = first_process_open(record, err);

    if (pidfd < 0 || prepare(err) < 0)
        return err->code;

    _auto_close_ int gate = make_gate(&details, pidfd, launch, err);
    return gate < 0 ? gate : start_reader(gate, out_fd, pidfd, err);
}
