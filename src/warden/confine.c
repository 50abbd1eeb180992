#include "warden/confine.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/random.h"
#include "warden/program.h"
#include "warden/stage.h"
#include "warden/syscall_filter.h"
#include "wire/egress.h"
#include "wire/warden.h"

#include <fcntl.h>
#include <grp.h>
#include <malloc.h>
#include <openssl/ssl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>

/* No exec, fork, link, mkdir, rename or ptrace. */
static const char both_may[] =
    "read readv pread64 write writev close lseek fcntl open openat stat lstat fstat newfstatat statx "
    "accept4 recvfrom recvmsg shutdown setsockopt getsockopt "
    "epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd2 pipe2 signalfd4 poll ppoll "
    "brk munmap mremap madvise futex set_robust_list rseq sched_yield sched_getaffinity "
    "rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall "
    "clock_gettime clock_getres gettimeofday time nanosleep clock_nanosleep getrandom "
    "getpid gettid getuid geteuid getgid getegid exit exit_group";

int handover_read(int fd, void *ret, size_t size, struct buffer *ret_rest, struct error *err)
{
    _auto_close_ int file = fd;

    if (fcntl(file, F_GET_SEALS) < 0 || read(file, ret, size) != (ssize_t)size ||
        fd_read_all(file, 16 * MIB, ret_rest) < 0)
        return error_set(err, -EINVAL, "only \"hutch serve\" can start this command");
    return 0;
}

void confine_begin(const char *name, enum log_level log_level)
{
    _auto_free_ char *title = xasprintf("hutch-%s", name);
    size_t seed;

    prctl(PR_SET_NAME, title);
    log_start(name, log_level);
    umask(077);
    tzset();
    OPENSSL_init_ssl(OPENSSL_INIT_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);
    /* jansson's own seed comes from /dev/urandom. */
    random_bytes(&seed, sizeof seed);
    json_object_seed(seed | 1);
    /* Streams allocate and free large buffers all the time, and each fresh page would be a fault. */
    mallopt(M_MMAP_THRESHOLD, (int)MIB);
    mallopt(M_TRIM_THRESHOLD, (int)(4 * MIB));
}

static void begin_filter(struct filter_builder *filter)
{
    filter_begin(filter, ENOSYS);
    filter_add(filter, SCMP_ACT_ALLOW, both_may);
    /* With MSG_FASTOPEN a send is also a connect, and api's sockets are in the host's network. */
    filter_add_if(filter, SCMP_ACT_ALLOW, "sendto", SCMP_A3(SCMP_CMP_MASKED_EQ, MSG_FASTOPEN, 0));
    filter_add_if(filter, SCMP_ACT_ALLOW, "sendmsg", SCMP_A2(SCMP_CMP_MASKED_EQ, MSG_FASTOPEN, 0));
    filter_add_if(filter, SCMP_ACT_ALLOW, "mmap", SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
    filter_add_if(filter, SCMP_ACT_ALLOW, "mprotect", SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
    filter_add_if(filter, SCMP_ACT_ALLOW, "tgkill",
                  SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid())); /* for abort() */
}

/* No socket and no connect. */
static int compile_api_filter(struct buffer *ret, struct error *err)
{
    struct filter_builder filter;

    begin_filter(&filter);
    filter_add(&filter, SCMP_ACT_ALLOW,
               "pwrite64 vmsplice fsync fdatasync ftruncate unlink unlinkat access faccessat faccessat2 "
               "readlink readlinkat getcwd fchmod fallocate");
    /* For requests to itself. A pair of stream sockets can reach nothing but each other. */
    filter_add_if(&filter, SCMP_ACT_ALLOW, "socketpair", SCMP_A0(SCMP_CMP_EQ, AF_UNIX),
                  SCMP_A1(SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, SOCK_STREAM));
    filter_add_if(&filter, SCMP_ACT_ALLOW, "clone",
                  SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD | CLONE_NEWUSER, CLONE_THREAD));
    return filter_finish(&filter, ret, err);
}

/* No Unix sockets, since the host's abstract ones are part of its network. No bind and no listen. */
static int compile_dialing_filter(struct buffer *ret, struct error *err)
{
    static const int families[] = {AF_INET, AF_INET6}, types[] = {SOCK_STREAM, SOCK_DGRAM};
    struct filter_builder filter;

    begin_filter(&filter);
    filter_add(&filter, SCMP_ACT_ALLOW, "connect getsockname splice");
    for (size_t i = 0; i < ARRAY_SIZE(families); i++)
        for (size_t j = 0; j < ARRAY_SIZE(types); j++)
            filter_add_if(&filter, SCMP_ACT_ALLOW, "socket", SCMP_A0(SCMP_CMP_EQ, families[i]),
                          SCMP_A1(SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, types[j]), SCMP_A2(SCMP_CMP_EQ, 0));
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

static int enter_empty_root(struct error *err)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    _auto_buffer_ struct buffer hosts = {0};

    umask(022);
    file_read(AT_FDCWD, "/etc/hosts", 16 * MIB, &hosts);
    if (unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS) < 0 ||
        mount("hutch", "/proc", "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=755") < 0 ||
        chdir("/proc") < 0 || mkdir("etc", 0755) < 0 ||
        file_create(AT_FDCWD, "etc/hosts", buffer_cursor(&hosts), 0644) < 0 ||
        mount_setattr(AT_FDCWD, ".", 0, &read_only, sizeof read_only) < 0 || pivot_here() < 0)
        return error_errno(err, "give egress an empty root");
    return 0;
}

static int drop_privileges(uid_t uid, const struct buffer *filter, struct error *err)
{
    pid_t supervisor = getppid();

    for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
        if (prctl(PR_CAPBSET_DROP, capability) < 0)
            return error_errno(err, "drop capabilities");
    if (prctl(PR_SET_SECUREBITS, 0) < 0 || setgroups(0, NULL) < 0 || setresgid(uid, uid, uid) < 0 ||
        setresuid(uid, uid, uid) < 0)
        return error_errno(err, "become uid %u", uid);
    child_follow_parent(supervisor);

    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        filter_install(filter) < 0)
        return error_errno(err, "install a seccomp filter");
    return 0;
}

int confine_api(uid_t uid, struct error *err)
{
    _auto_buffer_ struct buffer filter = {0};

    return compile_api_filter(&filter, err) ?: enter_data_folder(err) ?: drop_privileges(uid, &filter, err);
}

int confine_egress(uid_t uid, struct error *err)
{
    _auto_buffer_ struct buffer filter = {0};

    return compile_dialing_filter(&filter, err) ?: enter_empty_root(err) ?: drop_privileges(uid, &filter, err);
}

int confine_gateway(struct error *err)
{
    _auto_buffer_ struct buffer filter = {0};

    if (geteuid() == 0)
        return error_set(
            err, -EPERM,
            "a gateway reads what strangers send, so it must not be root: run it as any other user");
    if (compile_dialing_filter(&filter, err) < 0)
        return err->code;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || filter_install(&filter) < 0)
        return error_errno(err, "install a seccomp filter");
    return 0;
}
