#include "warden/confine_api.h"

#include "base/file.h"
#include "warden/program.h"
#include "warden/stage.h"
#include "warden/syscall_filter.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>

/* No socket, connect, exec, fork, link, mkdir, rename or ptrace. */
static const char allowed[] =
    "read readv pread64 write writev pwrite64 vmsplice close lseek fcntl fsync fdatasync ftruncate "
    "open openat unlink unlinkat access faccessat faccessat2 readlink readlinkat getcwd "
    "stat lstat fstat newfstatat statx fchmod "
    "accept4 recvfrom recvmsg shutdown setsockopt getsockopt "
    "epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd2 pipe2 signalfd4 poll ppoll "
    "brk munmap mremap madvise futex set_robust_list rseq sched_yield sched_getaffinity "
    "rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall "
    "clock_gettime clock_getres gettimeofday time nanosleep clock_nanosleep getrandom "
    "getpid gettid getuid geteuid getgid getegid exit exit_group";

int api_handover_read(struct api_handover *ret, struct buffer *ret_pem, struct error *err)
{
    _auto_close_ int fd = API_FD_HANDOVER;

    if (fcntl(fd, F_GET_SEALS) < 0 || pread(fd, ret, sizeof *ret, 0) != sizeof *ret ||
        lseek(fd, sizeof *ret, SEEK_SET) < 0 || fd_read_all(fd, 4 * MIB, ret_pem) < 0)
        return error_set(err, -EINVAL, "only \"hutch serve\" can start this command");
    return 0;
}

static int compile_filter(struct buffer *ret, struct error *err)
{
    struct filter_builder filter;

    filter_begin(&filter, ENOSYS);
    filter_add(&filter, SCMP_ACT_ALLOW, allowed);
    /* With MSG_FASTOPEN a send is also a connect, and our sockets are in the host's network. */
    filter_add_if(&filter, SCMP_ACT_ALLOW, "sendto", SCMP_A3(SCMP_CMP_MASKED_EQ, MSG_FASTOPEN, 0));
    filter_add_if(&filter, SCMP_ACT_ALLOW, "sendmsg", SCMP_A2(SCMP_CMP_MASKED_EQ, MSG_FASTOPEN, 0));
    filter_add_if(&filter, SCMP_ACT_ALLOW, "mmap", SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
    filter_add_if(&filter, SCMP_ACT_ALLOW, "mprotect", SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
    filter_add_if(&filter, SCMP_ACT_ALLOW, "clone",
                  SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD | CLONE_NEWUSER, CLONE_THREAD));
    filter_add_if(&filter, SCMP_ACT_ALLOW, "tgkill",
                  SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid())); /* for abort() */
    return filter_finish(&filter, ret, err);
}

static int enter_data_folder(struct error *err)
{
    _auto_close_ int folder = API_FD_DATA_FOLDER;
    struct mount_attr restrictions = {.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC};

    /* The working folder moves into the new namespace with us, where a descriptor would not. */
    if (fchdir(folder) < 0 || unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0)
        return error_errno(err, "give api its namespaces");

    _auto_close_ int root = open_tree(AT_FDCWD, ".", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (root < 0 || mount_setattr(root, "", AT_EMPTY_PATH, &restrictions, sizeof restrictions) < 0 ||
        move_mount(root, "", AT_FDCWD, ".", MOVE_MOUNT_F_EMPTY_PATH) < 0 || fchdir(root) < 0 ||
        pivot_here() < 0)
        return error_errno(err, "make api's folder its root");
    return 0;
}

int confine_api(uid_t uid, struct error *err)
{
    _auto_buffer_ struct buffer filter = {0};
    pid_t supervisor = getppid();
    int r;

    if ((r = compile_filter(&filter, err)) < 0 || (r = enter_data_folder(err)) < 0)
        return r;
    for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
        if (prctl(PR_CAPBSET_DROP, capability) < 0)
            return error_errno(err, "drop api's capabilities");
    if (prctl(PR_SET_SECUREBITS, 0) < 0 || setgroups(0, NULL) < 0 || setresgid(uid, uid, uid) < 0 ||
        setresuid(uid, uid, uid) < 0)
        return error_errno(err, "become uid %u", uid);
    child_follow_parent(supervisor);

    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        filter_install(&filter) < 0)
        return error_errno(err, "install api's seccomp filter");
    return 0;
}
