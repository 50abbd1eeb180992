#include "guest/spawn.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "guest/agent.h"
#include "guest/user.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define PATH_KEEPER "/etc/profile.d/00-hutch.sh"
#define GROUPS_MAX 64
#define SPARE_PROCESSES 16

/* All is prepared ahead, because the child borrows our memory until its exec. */
struct launch {
    struct user user;
    gid_t groups[GROUPS_MAX];
    int group_count;
    struct buffer cwd;
    struct buffer user_envs;
    struct buffer kept_path;
    char **argv;
    char **envp;
    const char *search_path;
    int stdio[3];
    bool has_terminal;
};

static void launch_free(struct launch *launch)
{
    buffer_free(&launch->cwd);
    buffer_free(&launch->user_envs);
    buffer_free(&launch->kept_path);
    free(launch->argv);
    free(launch->envp);
    for (int i = 0; i < 3; i++)
        close_fd(&launch->stdio[i]);
}

static size_t count_strings(struct cursor list)
{
    size_t count = 0;

    for (const char *item; cursor_string(&list, &item);)
        count++;
    return count;
}

static void set_variables(char **envp, struct cursor list)
{
    for (const char *variable; cursor_string(&list, &variable);) {
        size_t name_size = strcspn(variable, "=") + 1;
        char **slot = envp;

        while (*slot && strncmp(*slot, variable, name_size) != 0)
            slot++;
        *slot = (char *)variable;
    }
}

/* An image's /etc/profile may overwrite PATH in a login shell. A script of the template then puts it back. */
static void keep_path(struct launch *launch)
{
    char **argument = launch->argv;

    while (*argument && !text_equal(*argument, "-l"))
        argument++;
    if (!*argument || access(PATH_KEEPER, F_OK) < 0)
        return;
    buffer_printf_string(&launch->kept_path, "HUTCH_PATH=%s", launch->search_path);
    set_variables(launch->envp, buffer_cursor(&launch->kept_path));
}

static void prepare_arguments(struct launch *launch, const struct command *command)
{
    const struct user *user = &launch->user;
    struct cursor arguments = command->arguments;

    launch->argv = xcalloc(count_strings(arguments) + 1, sizeof(char *));
    for (char **slot = launch->argv; cursor_string(&arguments, (const char **)slot); slot++)
        ;

    buffer_printf(&launch->user_envs, "PATH=%s%cHOME=%s%cUSER=%s%cLOGNAME=%s%cSHELL=%s%c", DEFAULT_PATH, 0,
                  user->home, 0, user->name, 0, user->name, 0, user->shell, 0);

    struct cursor layers[] = {buffer_cursor(&launch->user_envs), command->sandbox_envs, command->envs};
    launch->envp = xcalloc(count_strings(layers[0]) + count_strings(layers[1]) + count_strings(layers[2]) + 2,
                           sizeof(char *));
    for (size_t i = 0; i < ARRAY_SIZE(layers); i++)
        set_variables(launch->envp, layers[i]);
    launch->search_path = text_after(launch->envp[0], "PATH=");
    keep_path(launch);
}

static int prepare_identity(struct launch *launch, const struct command *command, struct error *err)
{
    struct stat st;
    int r = user_find(command->user, &launch->user, err);

    if (r < 0)
        return r;
    launch->group_count = GROUPS_MAX;
    if (!launch->user.joins_groups ||
        getgrouplist(launch->user.name, launch->user.gid, launch->groups, &launch->group_count) < 0) {
        launch->groups[0] = launch->user.gid;
        launch->group_count = 1;
    }

    user_resolve_path(&launch->user, command->cwd, &launch->cwd);
    if (stat(buffer_text(&launch->cwd), &st) == 0 && S_ISDIR(st.st_mode))
        return 0;
    if (*command->cwd)
        return error_set(err, -EINVAL, "cwd '%s' does not exist or is not a folder",
                         buffer_text(&launch->cwd));
    buffer_truncate(&launch->cwd, 1); /* An account with no home starts at the root. */
    return 0;
}

int terminal_resize(int fd, uint32_t columns, uint32_t rows)
{
    struct winsize size = {.ws_row = (unsigned short)rows, .ws_col = (unsigned short)columns};

    return ioctl(fd, TIOCSWINSZ, &size) < 0 ? -errno : 0;
}

/* gVisor can only do it by name. */
static int open_peer(int master)
{
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    int fd = ioctl(master, TIOCGPTPEER, flags);
    char path[32];

    return fd >= 0 || ptsname_r(master, path, sizeof path) != 0 ? fd : open(path, flags);
}

static int open_terminal(struct launch *launch, const struct command *command, struct child *child,
                         struct error *err)
{
    child->input = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (child->input < 0 || unlockpt(child->input) < 0 || (launch->stdio[0] = open_peer(child->input)) < 0 ||
        (launch->stdio[1] = fcntl(launch->stdio[0], F_DUPFD_CLOEXEC, 3)) < 0 ||
        (launch->stdio[2] = fcntl(launch->stdio[0], F_DUPFD_CLOEXEC, 3)) < 0 ||
        (child->outputs[0] = fcntl(child->input, F_DUPFD_CLOEXEC, 3)) < 0 ||
        fchown(launch->stdio[0], launch->user.uid, (gid_t)-1) < 0 ||
        terminal_resize(child->input, command->columns, command->rows) < 0)
        return error_errno(err, "open a terminal");
    launch->has_terminal = true;
    return 0;
}

/* The user owns the pipe, or opening /dev/stdout would be refused. */
static int open_pipe(struct launch *launch, int number, int *ret_ours)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    launch->stdio[number] = ends[number != STDIN_FILENO];
    *ret_ours = ends[number == STDIN_FILENO];
    return fchown(ends[0], launch->user.uid, launch->user.gid) < 0 ||
                   fcntl(*ret_ours, F_SETFL, O_NONBLOCK) < 0
               ? -errno
               : 0;
}

static int open_pipes(struct launch *launch, const struct command *command, struct child *child,
                      struct error *err)
{
    int r;

    if (command->has_stdin)
        r = open_pipe(launch, STDIN_FILENO, &child->input);
    else
        r = (launch->stdio[0] = open("/dev/null", O_RDONLY | O_CLOEXEC)) < 0 ? -errno : 0;
    if (r < 0 || (r = open_pipe(launch, STDOUT_FILENO, &child->outputs[0])) < 0 ||
        (r = open_pipe(launch, STDERR_FILENO, &child->outputs[1])) < 0)
        return error_system(err, r, "make the command's pipes");
    return 0;
}

__attribute__((noreturn)) static void give_up(const char *what, int code)
{
    dprintf(STDERR_FILENO, "hutch: %s: %s\n", what, code == ENOENT ? "command not found" : strerror(code));
    _exit(code == ENOENT ? 127 : 126);
}

static int execute_program(const struct launch *launch, const char *program)
{
    struct cursor folders = cursor_of_string(launch->search_path), folder;
    int failure = ENOENT;

    launch->argv[0] = (char *)program; /* BusyBox goes by it. */
    if (strchr(program, '/')) {
        execve(program, launch->argv, launch->envp);
        return errno;
    }
    while (cursor_field(&folders, ':', &folder)) {
        char path[PATH_MAX];

        if (snprintf(path, sizeof path, "%.*s/%s", (int)folder.size, folder.data, program) >=
            (int)sizeof path)
            continue;
        execve(path, launch->argv, launch->envp);
        if (errno != ENOENT && errno != ENOTDIR && errno != EACCES)
            return errno;
        if (errno == EACCES && access(path, F_OK) == 0)
            failure = EACCES;
    }
    return failure;
}

/* The SDKs ask for /bin/bash, whatever the image has. */
static int execute(const struct launch *launch)
{
    const char *program = launch->argv[0];
    int failure = execute_program(launch, program);

    if (failure == ENOENT && text_equal(program, "/bin/bash") &&
        (failure = execute_program(launch, "bash")) == ENOENT)
        failure = execute_program(launch, "/bin/sh");
    if (failure == ENOENT && text_equal(launch->argv[0], "/bin/sh"))
        give_up("the sandbox's image has no shell to run this with: /bin/sh", failure);
    return failure;
}

static int run_child(void *argument)
{
    const struct launch *launch = argument;
    struct rlimit processes;
    sigset_t none;

    for (int i = 0; i < 3; i++)
        dup2(launch->stdio[i], i);
    /* When memory runs out, the kernel must pick a command and not the agent. */
    file_set(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    if (duties.commands_cgroup_fd >= 0 && write(duties.commands_cgroup_fd, "0", 1) < 0)
        give_up("cannot enter the commands' cgroup", errno);
    if (setsid() < 0 || (launch->has_terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0) ||
        chdir(buffer_text(&launch->cwd)) < 0)
        give_up("cannot enter the session", errno == ENOENT ? ENOTDIR : errno);
    /* The hard limit is the sandbox's. A process hog stops short of it, so that a command can come and end
     * it. */
    getrlimit(RLIMIT_NPROC, &processes);
    processes.rlim_cur = processes.rlim_max - MIN_OF(processes.rlim_max / 8, (rlim_t)SPARE_PROCESSES);
    setrlimit(RLIMIT_NPROC, &processes);
    /* libc's wrappers would signal threads that this half-process does not have. */
    if (syscall(SYS_setgroups, launch->group_count, launch->groups) < 0 ||
        syscall(SYS_setgid, launch->user.gid) < 0 || syscall(SYS_setuid, launch->user.uid) < 0)
        give_up("cannot become the user", errno);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    int failure = execute(launch);
    if (failure == EAGAIN) {
        processes.rlim_cur = processes.rlim_max;
        setrlimit(RLIMIT_NPROC, &processes);
        failure = execute(launch);
    }
    give_up(launch->argv[0], failure);
}

static int start_child(struct launch *launch, struct child *child, struct error *err)
{
    char stack[32 * KIB] __attribute__((aligned(16)));

    child->pid = clone(run_child, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, launch);
    int failure = errno;
    /* The child's change of user reset this on the memory that we share. */
    prctl(PR_SET_DUMPABLE, 1);
    if (child->pid >= 0)
        return 0;
    if (failure == EAGAIN)
        return error_set(
            err, -EAGAIN,
            "cannot start %s: the sandbox is at its limit of processes; kill some, or raise hutch.pids",
            launch->argv[0]);
    return error_system(err, -failure, "start %s", launch->argv[0]);
}

int spawn(const struct command *command, struct child *ret, struct error *err)
{
    _auto_(launch_free) struct launch launch = {.stdio = {-1, -1, -1}};
    struct child child = {.input = -1, .outputs = {-1, -1}};
    int r = prepare_identity(&launch, command, err);

    if (r < 0)
        return r;
    prepare_arguments(&launch, command);
    if (!launch.argv[0])
        return error_set(err, -EINVAL, "the command names no program");

    r = command->has_terminal ? open_terminal(&launch, command, &child, err)
                              : open_pipes(&launch, command, &child, err);
    if (r == 0)
        r = start_child(&launch, &child, err);
    if (r < 0) {
        close_fd(&child.input);
        close_fd(&child.outputs[0]);
        close_fd(&child.outputs[1]);
        return r;
    }
    *ret = child;
    return 0;
}
