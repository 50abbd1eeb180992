/* A library that is loaded into CRIU, and changes what it sees in the few places where its options cannot. */
#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/vfs.h>
#include <unistd.h>

#define DELETED " (deleted)"
#define RESTART_WITH_SAME_ARGUMENTS (-514ULL) /* ERESTARTNOHAND */
#define RESTART_FROM_KERNELS_NOTES (-516ULL)  /* ERESTART_RESTARTBLOCK */

static dev_t images_device;

/* --- It runs under a container's first uid, with root's capabilities. Only a user namespace's owner may read
 * its limits where root lacks CAP_SYS_RESOURCE, and a restored container's inotify instances count against
 * whoever made its namespace. */

/* Under any other uid, CRIU would leave out the time namespace and the groups. */
uid_t geteuid(void)
{
    return 0;
}

/* libnftables exits if the two differ. */
uid_t getuid(void)
{
    return 0;
}

/* Its helpers write sysctls, which takes uid 0. It forks them, whereas it clones the container's processes.
 */
static void become_root(void)
{
    syscall(SYS_setresuid, 0, 0, 0);
}

__attribute__((constructor)) static void start(void)
{
    struct stat st = {0};

    unsetenv("LD_PRELOAD");
    pthread_atfork(NULL, NULL, become_root);
    stat("/pool", &st);
    images_device = st.st_dev;
}

/* --- Files */

static bool has_lost_its_name(int fd)
{
    char link[32], path[PATH_MAX];

    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);

    ssize_t size = readlink(link, path, sizeof path), tail = (ssize_t)strlen(DELETED);
    return size > tail && memcmp(path + size - tail, DELETED, (size_t)tail) == 0;
}

int fstat64(int fd, struct stat64 *st)
{
    struct statfs fs;

    if (syscall(SYS_fstat, fd, st) < 0)
        return -1;
    if (!S_ISREG(st->st_mode) || st->st_nlink == 0 || fstatfs(fd, &fs) < 0)
        return 0;
    /* A template's file still counts its link once it is replaced, and CRIU saves only what has none. */
    if (fs.f_type == OVERLAYFS_SUPER_MAGIC && has_lost_its_name(fd))
        st->st_nlink = 0;
    /* It is on a volume, where others may write meanwhile. CRIU refuses to reopen a file of another size. */
    if (fs.f_type == BTRFS_SUPER_MAGIC && st->st_dev != images_device)
        st->st_size = 0;
    return 0;
}

/* --- Sleepers. CRIU has them wake with EINTR, which a program that handles no signal does not expect. */

#ifdef __x86_64__
/* One that was interrupted before is in restart_syscall, and its number is only in libc's `mov $N, %eax`. */
static unsigned long long original_call(pid_t pid, const struct user_regs_struct *registers)
{
    uint8_t code[8];
    uint32_t number;

    if (registers->orig_rax != SYS_restart_syscall ||
        syscall(SYS_ptrace, PTRACE_PEEKTEXT, pid, registers->rip - sizeof code, code) < 0 || code[1] != 0xB8)
        return registers->orig_rax;
    memcpy(&number, code + 2, sizeof number);
    return number;
}

/* A caller that has a timeout for poll, or a place of its own for the time that is left, is ready for EINTR.
 */
static void keep_sleeping(pid_t pid, struct user_regs_struct *registers)
{
    if (registers->rax != RESTART_FROM_KERNELS_NOTES || (long long)registers->orig_rax < 0)
        return;

    unsigned long long call = original_call(pid, registers);
    if ((call == SYS_poll && (int)registers->rdx < 0) ||
        (call == SYS_nanosleep && (!registers->rsi || registers->rsi == registers->rdi)) ||
        (call == SYS_clock_nanosleep && (!registers->r10 || registers->r10 == registers->rdx))) {
        registers->orig_rax = call;
        registers->rax = RESTART_WITH_SAME_ARGUMENTS;
    }
}

long ptrace(enum __ptrace_request request, ...)
{
    va_list arguments;
    long word;

    va_start(arguments, request);
    pid_t pid = va_arg(arguments, pid_t);
    void *address = va_arg(arguments, void *), *data = va_arg(arguments, void *);
    va_end(arguments);

    if (request >= PTRACE_PEEKTEXT && request <= PTRACE_PEEKUSER)
        return syscall(SYS_ptrace, request, pid, address, &word) < 0 ? -1 : (errno = 0, word);

    long result = syscall(SYS_ptrace, request, pid, address, data);
    if (result == 0 && request == PTRACE_GETREGSET && (uintptr_t)address == NT_PRSTATUS &&
        ((struct iovec *)data)->iov_len == sizeof(struct user_regs_struct))
        keep_sleeping(pid, ((struct iovec *)data)->iov_base);
    return result;
}
#endif
