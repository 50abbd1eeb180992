#include "warden/tiers/container/criu.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "warden/embedded.h"
#include "warden/program.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/sched.h>
#include <linux/securebits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define SHIM "/run/shim.so"
#define LOG CRIU_SCRATCH "/log"
#define REASONS_SHOWN 3
#define STUCK_MS 50

/* CRIU runs it at each of its steps. It has the worker do the work, and waits for that. */
#define HOOK "/run/hook"
#define HOOK_ASKS CRIU_SCRATCH "/asks"
#define HOOK_HEARS CRIU_SCRATCH "/hears"
static const char hook[] =
    "#!/bin/sh\n"
    "[ \"$CRTOOLS_SCRIPT_ACTION\" = setup-namespaces ] || exit 0\n"
    "echo \"$CRTOOLS_INIT_PID\" >" HOOK_ASKS " && read -r status <" HOOK_HEARS " && exit \"$status\"\n";

struct criu criu;

void criu_run_free(struct criu_run *run)
{
    buffer_free(&run->arguments);
}

static int become_with_capabilities(uid_t uid)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0 || setgroups(0, NULL) < 0 ||
        setresgid(uid, uid, uid) < 0 || setresuid(uid, uid, uid) < 0 ||
        syscall(SYS_capget, &header, sets) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
        sets[i].inheritable = sets[i].permitted;
    if (syscall(SYS_capset, &header, sets) < 0)
        return -1;
    for (unsigned capability = 0; capability < 32 * ARRAY_SIZE(sets); capability++)
        if ((sets[CAP_TO_INDEX(capability)].permitted & (1u << capability % 32)) &&
            prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) < 0)
            return -1;
    return prctl(PR_SET_SECUREBITS, 0);
}

static int arrange_descriptors(const struct criu_run *run)
{
    int fds[CRIU_FIRST_FD + ARRAY_SIZE(run->kept_fds)] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    int count = CRIU_FIRST_FD;

    for (size_t i = 0; i < ARRAY_SIZE(run->kept_fds) && run->kept_fds[i] >= 0; i++)
        fds[count++] = run->kept_fds[i];
    return fd_arrange(fds, count);
}

static int execute(const struct criu_run *run, pid_t parent, struct error *err)
{
    _auto_free_ const char **argv = xcalloc(run->arguments.size + 3, sizeof *argv);
    struct cursor rest = buffer_cursor(&run->arguments);
    size_t count = 0;

    argv[count++] = "criu";
    argv[count++] = run->action;
    while (cursor_string(&rest, &argv[count]))
        count++;
    child_reset_signals();
    if (setsid() < 0 || (run->cgroup && (cgroup_enter(run->cgroup) < 0 || unshare(CLONE_NEWCGROUP) < 0)))
        return error_errno(err, "give CRIU its place");
    if (run->set_up && run->set_up(run->argument, err) < 0)
        return err->code;
    if (arrange_descriptors(run) < 0 || (run->uid != 0 && become_with_capabilities(run->uid) < 0))
        return error_errno(err, "give CRIU its descriptors and its uid");
    /* A dump has its own code running inside the sandbox's processes, and would ruin them if it were killed.
     */
    if (!text_equal(run->action, "dump"))
        child_follow_parent(parent);
    execve(criu.program, (char **)argv,
           (char *[]){"PATH=/usr/sbin:/usr/bin:/sbin:/bin", run->uid != 0 ? "LD_PRELOAD=" SHIM : NULL, NULL});
    return error_errno(err, "run %s", criu.program);
}

__attribute__((noreturn)) static void run_child(const struct criu_run *run, pid_t parent)
{
    int null = open("/dev/null", O_RDONLY), log = open(LOG ".early", O_WRONLY | O_CREAT | O_APPEND, 0666);
    struct error err;

    if (dup2(null, STDIN_FILENO) >= 0 && dup2(log, STDOUT_FILENO) >= 0 && dup2(log, STDERR_FILENO) >= 0 &&
        execute(run, parent, &err) < 0)
        dprintf(STDERR_FILENO, "Error (hutch): %s\n", err.message);
    _exit(EXIT_FAILURE);
}

/* It logs these as errors even when all goes well, or after any failure. */
static bool is_noise(struct cursor reason)
{
    static const char *const words[] = {"rlimit: ", "iptables", "ip6tables", "cgroupd: ", " FAILED."};

    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (memmem(reason.data, reason.size, words[i], strlen(words[i])))
            return true;
    return false;
}

/* Its first errors are the cause. They can quote the guest's file names. */
static int explain(struct error *err)
{
    _auto_buffer_ struct buffer log = {0}, reasons = {0};
    int count = 0;

    file_read(AT_FDCWD, LOG, 16 * MIB, &log);
    file_read(AT_FDCWD, LOG ".early", MIB, &log);
    for (struct cursor rest = buffer_cursor(&log), line, before; cursor_field(&rest, '\n', &line);) {
        log_debug("criu: %.*s", (int)line.size, line.data);
        if (cursor_until(&line, cursor_of_string("Error ("), &before) &&
            cursor_until(&line, cursor_of_string("): "), &before) && !is_noise(line) &&
            count++ < REASONS_SHOWN) {
            buffer_add_text(&reasons, reasons.size > 0 ? "; " : "");
            text_add_printable(&reasons, cursor_take(&line, 150));
        }
    }
    if (strstr(buffer_text(&log), strerror(ENOSPC)))
        return error_set(err, -ENOSPC, "the storage pool is full: delete some snapshots, or free disk space");
    return error_set(err, -ENOTRECOVERABLE, "CRIU says: %s",
                     reasons.size > 0 ? buffer_text(&reasons) : "nothing");
}

static int empty_scratch(struct error *err)
{
    umount2(CRIU_SCRATCH, MNT_DETACH);
    mkdir(CRIU_SCRATCH, 0755);
    return mount("hutch", CRIU_SCRATCH, "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777,size=64m") < 0
               ? error_errno(err, "mount a folder for CRIU")
               : 0;
}

static int open_fifo(const char *path)
{
    return mkfifo(path, 0600) < 0 ? -1 : open(path, O_RDWR | O_CLOEXEC);
}

/* Returns at once if CRIU ends before it asks. */
static int serve_hook(const struct criu_run *run, int pidfd, int asks, int hears, struct error *err)
{
    struct pollfd events[] = {{.fd = asks, .events = POLLIN}, {.fd = pidfd, .events = POLLIN}};
    char text[16];
    uint64_t pid;

    if (TEMP_FAILURE_RETRY(poll(events, ARRAY_SIZE(events), -1)) < 0 || !events[0].revents)
        return 0;

    ssize_t size = read(asks, text, sizeof text);
    int r = size > 0 && text_to_u64(cursor_of(text, (size_t)size - 1), &pid)
                ? run->on_namespaces((pid_t)pid, err)
                : error_set(err, -EIO, "CRIU did not say which process it is restoring");
    dprintf(hears, "%d\n", r < 0);
    return r;
}

static bool is_attaching(pid_t pid)
{
    _auto_free_ char *path = xasprintf("/proc/%d/syscall", pid),
                     *call = xasprintf("%d %#x ", SYS_ptrace, PTRACE_SEIZE);
    _auto_buffer_ struct buffer text = {0};

    return file_read(AT_FDCWD, path, KIB, &text) == 0 && text_after(buffer_text(&text), call);
}

/* Attaching to a stopped process waits for it to run, which under cgroup v1's freezer it never would. */
static void thaw_if_stuck(struct cgroup frozen, pid_t pid, int pidfd)
{
    struct error ignored;

    while (poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, STUCK_MS) <= 0)
        if (is_attaching(pid))
            cgroup_set_frozen(frozen, false, &ignored);
}

int criu_run(struct criu_run *run, struct error *err)
{
    static const char *const always[] = {
        "--no-default-config", ("--work-dir=" CRIU_SCRATCH), "--log-file=log",          "--tcp-established",
        "--file-locks",        "--manage-cgroups=ignore",    "--network-lock=nftables", "--empty-ns=net"};
    _auto_close_ int pidfd = -1, asks = -1, hears = -1;
    struct clone_args arguments = {.flags = CLONE_PIDFD | (run->set_up ? CLONE_NEWNS : 0),
                                   .pidfd = (uintptr_t)&pidfd,
                                   .exit_signal = SIGCHLD};
    pid_t parent = getpid();
    int status;

    for (size_t i = 0; i < ARRAY_SIZE(always); i++)
        buffer_add_string(&run->arguments, always[i]);
    if (empty_scratch(err) < 0)
        return err->code;
    if (run->on_namespaces) {
        criu_add(run, "--action-script=" HOOK);
        if ((asks = open_fifo(HOOK_ASKS)) < 0 || (hears = open_fifo(HOOK_HEARS)) < 0)
            return error_errno(err, "make pipes for CRIU");
    }
    if (run->cgroup && run->cgroup->clone_into_fd >= 0) {
        arguments.flags |= CLONE_INTO_CGROUP;
        arguments.cgroup = (uint64_t)run->cgroup->clone_into_fd;
    }

    pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    if (pid == 0)
        run_child(run, parent);

    int r = pid > 0 && run->on_namespaces ? serve_hook(run, pidfd, asks, hears, err) : 0;
    if (pid > 0 && run->frozen.home && !run->frozen.home->is_v2)
        thaw_if_stuck(run->frozen, pid, pidfd);
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return error_errno(err, "run CRIU");
    if (WIFSIGNALED(status))
        return error_set(err, -ENOTRECOVERABLE, "CRIU was ended by signal %d, as when memory runs out",
                         WTERMSIG(status));
    return r < 0 || WEXITSTATUS(status) == 0 ? r : explain(err);
}

int criu_install(struct error *err)
{
    _auto_buffer_ struct buffer ignored = {0};

    return program_run_script("build-criu", embedded_criu_script(), CRIU_OWN_PROGRAM, (struct cursor){0},
                              &ignored, err);
}

int criu_move_program(int tree_fd)
{
    _auto_close_ int tree = tree_fd;

    text_copy(criu.program, sizeof criu.program, "/run/criu");
    if (tree < 0 || mknod(criu.program, S_IFREG, 0) < 0)
        return -1;
    return move_mount(tree, "", AT_FDCWD, criu.program, MOVE_MOUNT_F_EMPTY_PATH);
}

int criu_prepare(struct error *err)
{
    if (folder_make("/run", 0755) < 0 ||
        criu_move_program(open_tree(AT_FDCWD, criu.program, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC)) < 0)
        return error_errno(err, "put CRIU into the worker's root");

    int r = file_create(AT_FDCWD, SHIM, embedded_criu_shim(), 0755)
                ?: file_create(AT_FDCWD, HOOK, cursor_of_string(hook), 0755) ?: file_create(AT_FDCWD, CRIU_KERNEL_FACTS, buffer_cursor(&criu.kernel_facts), 0600);

    return r < 0 ? error_system(err, r, "write CRIU's files into the worker's root") : 0;
}
