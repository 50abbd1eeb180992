#include "warden/tiers/common/filter.h"

#include "warden/syscall_filter.h"

#include <linux/btrfs.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/personality.h>
#include <sys/resource.h>

#define NEW_NAMESPACES                                                                                       \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID |            \
     CLONE_NEWNET)

static const char *const allowed[] = {
    /* descriptors */
    "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close close_range dup "
    "dup2 dup3 "
    "fcntl flock pipe pipe2 sendfile splice tee copy_file_range readahead fadvise64 fallocate "
    "fsync fdatasync sync_file_range syncfs io_setup io_destroy io_submit io_cancel io_getevents "
    "io_pgetevents",
    /* files */
    "open openat openat2 creat access faccessat faccessat2 stat lstat fstat newfstatat statx statfs fstatfs "
    "getdents getdents64 getcwd chdir fchdir chroot mkdir mkdirat rmdir mknod mknodat link linkat symlink "
    "symlinkat "
    "readlink readlinkat unlink unlinkat rename renameat renameat2 truncate ftruncate umask "
    "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat utimensat "
    "getxattr lgetxattr fgetxattr setxattr lsetxattr fsetxattr listxattr llistxattr flistxattr "
    "removexattr lremovexattr fremovexattr inotify_init inotify_init1 inotify_add_watch inotify_rm_watch",
    /* memory */
    "brk mmap munmap mremap mprotect madvise mincore msync mlock mlock2 munlock mlockall munlockall mseal "
    "membarrier "
    "memfd_create pkey_alloc pkey_free pkey_mprotect map_shadow_stack get_mempolicy",
    /* processes */
    "fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid getpgrp setpgid "
    "getsid setsid "
    "set_tid_address set_robust_list get_robust_list rseq arch_prctl prctl seccomp ptrace process_vm_readv "
    "process_vm_writev "
    "landlock_create_ruleset landlock_add_rule landlock_restrict_self pidfd_open pidfd_send_signal "
    "getrlimit getrusage times getpriority setpriority ioprio_get ioprio_set getcpu "
    "sched_yield sched_getaffinity sched_setaffinity sched_getattr sched_setattr sched_getparam "
    "sched_setparam "
    "sched_getscheduler sched_setscheduler sched_get_priority_max sched_get_priority_min "
    "sched_rr_get_interval",
    /* identity */
    "getuid geteuid getresuid setuid setreuid setresuid setfsuid getgid getegid getresgid setgid setregid "
    "setresgid "
    "setfsgid getgroups setgroups capget capset uname sysinfo getrandom",
    /* signals, time and waiting */
    "kill tkill tgkill rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait "
    "rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack signalfd signalfd4 pause restart_syscall "
    "time gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep alarm getitimer setitimer "
    "timer_create timer_delete timer_gettime timer_settime timer_getoverrun timerfd_create timerfd_gettime "
    "timerfd_settime "
    "futex futex_waitv eventfd eventfd2 poll ppoll select pselect6 "
    "epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2",
    /* sockets that exist, and System V and POSIX IPC */
    "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt "
    "sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg shmget shmat shmdt shmctl semget semop semtimedop "
    "semctl "
    "msgget msgsnd msgrcv msgctl mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr",
};

/* The rest get ENOSYS, on which libraries fall back: from clone3, whose flags a filter cannot read, to clone.
 */
static const char forbidden[] = "unshare setns mount umount2 pivot_root open_tree move_mount fsopen fsconfig "
                                "fsmount fspick mount_setattr "
                                "bpf perf_event_open io_uring_setup io_uring_enter io_uring_register keyctl "
                                "add_key request_key userfaultfd "
                                "open_by_handle_at fanotify_init init_module finit_module delete_module "
                                "kexec_load kexec_file_load reboot "
                                "swapon swapoff syslog acct quotactl settimeofday clock_settime "
                                "clock_adjtime adjtimex sethostname setdomainname "
                                "iopl ioperm modify_ldt kcmp pidfd_getfd";

/* Any other family or protocol would have the kernel load code that few people exercise. */
static void add_socket_rules(struct filter_builder *filter)
{
    static const int ip_families[] = {AF_INET, AF_INET6};
    static const struct {
        int type, protocol;
    } ip_sockets[] = {
        {SOCK_STREAM, 0},          {SOCK_STREAM, IPPROTO_TCP}, {SOCK_DGRAM, 0},
        {SOCK_DGRAM, IPPROTO_UDP}, {SOCK_DGRAM, IPPROTO_ICMP}, {SOCK_DGRAM, IPPROTO_ICMPV6},
    };

    for (size_t i = 0; i < ARRAY_SIZE(ip_families); i++) {
        for (size_t j = 0; j < ARRAY_SIZE(ip_sockets); j++)
            filter_add_if(filter, SCMP_ACT_ALLOW, "socket", SCMP_A0(SCMP_CMP_EQ, ip_families[i]),
                          SCMP_A1(SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, ip_sockets[j].type),
                          SCMP_A2(SCMP_CMP_EQ, ip_sockets[j].protocol));
        filter_add_if(filter, SCMP_ACT_ERRNO(EPERM), "socket", SCMP_A0(SCMP_CMP_EQ, ip_families[i]),
                      SCMP_A1(SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, SOCK_RAW));
    }
    filter_add_if(filter, SCMP_ACT_ALLOW, "socket", SCMP_A0(SCMP_CMP_EQ, AF_UNIX));
    filter_add_if(filter, SCMP_ACT_ALLOW, "socketpair", SCMP_A0(SCMP_CMP_EQ, AF_UNIX));
    filter_add_if(filter, SCMP_ACT_ALLOW, "socket", SCMP_A0(SCMP_CMP_EQ, AF_NETLINK),
                  SCMP_A2(SCMP_CMP_EQ, NETLINK_ROUTE));
    /* sudo and PAM go on without the audit socket only on errors such as these. */
    filter_add_if(filter, SCMP_ACT_ERRNO(EPROTONOSUPPORT), "socket", SCMP_A0(SCMP_CMP_EQ, AF_NETLINK),
                  SCMP_A2(SCMP_CMP_NE, NETLINK_ROUTE));
    filter_add_if(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), "socket", SCMP_A0(SCMP_CMP_GT, AF_NETLINK));
    for (int family = AF_INET + 1; family < AF_NETLINK; family++)
        if (family != AF_INET6)
            filter_add_if(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), "socket", SCMP_A0(SCMP_CMP_EQ, family));
}

/* A volume is btrfs itself, where these would make subvolumes outside of its quota. */
static void add_ioctl_rules(struct filter_builder *filter)
{
    const scmp_datum_t type_mask = _IOC_TYPEMASK << _IOC_TYPESHIFT,
                       btrfs = BTRFS_IOCTL_MAGIC << _IOC_TYPESHIFT;

    filter_add_if(filter, SCMP_ACT_ERRNO(EOPNOTSUPP), "ioctl", SCMP_A1(SCMP_CMP_MASKED_EQ, type_mask, btrfs));
    for (scmp_datum_t bit = 1 << _IOC_TYPESHIFT; bit & type_mask; bit <<= 1)
        filter_add_if(filter, SCMP_ACT_ALLOW, "ioctl", SCMP_A1(SCMP_CMP_MASKED_EQ, bit, ~btrfs & bit));
}

/* Under any core limit but 1, also under 0, the kernel pipes a crash to the host's handler, which is root. */
static void add_limit_rules(struct filter_builder *filter)
{
    const struct scmp_arg_cmp is_core = SCMP_A1(SCMP_CMP_EQ, RLIMIT_CORE), sets = SCMP_A2(SCMP_CMP_NE, 0);

    for (unsigned resource = 0; resource < RLIM_NLIMITS; resource++) {
        if (resource == RLIMIT_CORE)
            continue;
        filter_add_if(filter, SCMP_ACT_ALLOW, "setrlimit", SCMP_A0(SCMP_CMP_EQ, resource));
        filter_add_if(filter, SCMP_ACT_ALLOW, "prlimit64", SCMP_A1(SCMP_CMP_EQ, resource));
    }
    filter_add_if(filter, SCMP_ACT_ALLOW, "prlimit64", is_core, SCMP_A2(SCMP_CMP_EQ, 0));
    /* Programs that hold keys give up unless they can turn dumps off, and there are none. */
    filter_add_if(filter, SCMP_ACT_ERRNO(0), "setrlimit", SCMP_A0(SCMP_CMP_EQ, RLIMIT_CORE));
    filter_add_if(filter, SCMP_ACT_ERRNO(0), "prlimit64", is_core, sets, SCMP_A3(SCMP_CMP_EQ, 0));
    filter_add_if(filter, SCMP_ACT_ERRNO(EPERM), "prlimit64", is_core, sets, SCMP_A3(SCMP_CMP_NE, 0));
}

int container_filter_compile(struct buffer *ret_program, struct error *err)
{
    static const unsigned personalities[] = {PER_LINUX, ADDR_NO_RANDOMIZE /* debuggers */,
                                             0xFFFFFFFF /* a query */};
    struct filter_builder filter;

    filter_begin(&filter, ENOSYS);
    for (size_t i = 0; i < ARRAY_SIZE(allowed); i++)
        filter_add(&filter, SCMP_ACT_ALLOW, allowed[i]);
    filter_add(&filter, SCMP_ACT_ERRNO(EPERM), forbidden);
    /* It would flush every filesystem of the host, and the sandbox's own needs none. */
    filter_add(&filter, SCMP_ACT_ERRNO(0), "sync");

    filter_add_if(&filter, SCMP_ACT_ALLOW, "clone", SCMP_A0(SCMP_CMP_MASKED_EQ, NEW_NAMESPACES, 0));
    for (unsigned flag = 1; flag != 0; flag <<= 1)
        if (flag & NEW_NAMESPACES)
            filter_add_if(&filter, SCMP_ACT_ERRNO(EPERM), "clone", SCMP_A0(SCMP_CMP_MASKED_EQ, flag, flag));
    for (size_t i = 0; i < ARRAY_SIZE(personalities); i++)
        filter_add_if(&filter, SCMP_ACT_ALLOW, "personality", SCMP_A0(SCMP_CMP_EQ, personalities[i]));
    add_socket_rules(&filter);
    add_ioctl_rules(&filter);
    add_limit_rules(&filter);
    return filter_finish(&filter, ret_program, err);
}
