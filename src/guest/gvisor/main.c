/* gVisor's agent, and under another pid its chores and its sudo. */
#include "base/text.h"
#include "guest/agent.h"
#include "guest/chores/chores.h"
#include "guest/gvisor/stand_ins.h"
#include "guest/side/steward.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static int begin(const struct order *order, struct error *err)
{
    memory_guard_set(order->memory);
    /* A restore forgets the redirection. */
    return capture_redirect(GUEST_OWN_ADDRESS, err) ?: limit_processes(order->pids, err);
}

static int wake(const struct order *order, struct error *err)
{
    if (!order->is_copy)
        return 0;
    reset_redirected_connections();
    return begin(order, err);
}

static void step(void)
{
    sudo_step();
    memory_guard_step();
}

/* Only standard descriptors come back after a restore, so those are what we are given. */
static int arrange_descriptors(struct error *err)
{
    if (dup2(STDIN_FILENO, CHANNEL_FD_FROM_HOST) < 0 || dup2(STDIN_FILENO, CHANNEL_FD_TO_HOST) < 0 ||
        dup2(STDOUT_FILENO, SIDE_FD) < 0)
        return error_errno(err, "take the channel");

    _auto_close_ int null = open("/dev/null", O_RDWR);
    return null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0
               ? error_errno(err, "open /dev/null")
               : 0;
}

/*
 * Two things that gVisor does otherwise than Linux: it lets root signal the first process, and it says EBADF
 * when a symlink is asked for an attribute, of which `ls -l` would complain.
 */
static int mend_calls(struct error *err)
{
    struct sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_lgetxattr, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EOPNOTSUPP),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_kill, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 1, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0,
                   &(struct sock_fprog){ARRAY_SIZE(program), program}) < 0
               ? error_errno(err, "filter the sandbox's system calls")
               : 0;
}

int main(int argc, char **argv)
{
    struct steward steward = {.begin = begin, .wake = wake, .step = step};
    struct error err;

    duties.lacks_attributes = duties.invents_inode_numbers = true;
    if (getpid() != 1)
        return argc > 0 && text_equal(argv[0], "/proc/self/exe") ? chore_run(argc, argv) : sudo_client(argv);
    prctl(PR_CAPBSET_DROP, CAP_NET_RAW); /* It is for the redirection alone. */
    duties.count_memory_kills = memory_guard_kills;
    if (arrange_descriptors(&err) == 0 && steward_await_redirected(&steward, &err) == 0 &&
        sudo_listen(&err) == 0 && mend_calls(&err) == 0)
        return steward_run(&steward);
    dprintf(STDERR_FILENO, "hutch-agent: %s\n", err.message);
    return EXIT_FAILURE;
}
