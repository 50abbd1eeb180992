/* Chooses a CRIU by having it dump a small process. */
#include "warden/tiers/container/criu.h"

#include "base/file.h"
#include "warden/program.h"

#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static int raise_loopback(void)
{
    _auto_close_ int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    return ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP});
}

/* Older versions pass `criu check`, and then fail on this kernel's vDSO or on a TCP connection. */
__attribute__((noreturn)) static void be_trial_subject(int ready_fd)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(1), .sin_addr = {htonl(INADDR_LOOPBACK)}};

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* CRIU makes a folder of a fixed name where it stands, so servers that start together need their own. */
    if (setsid() < 0 || chdir("/run") < 0 || dup3(ready_fd, 0, O_CLOEXEC) < 0 || close_range(1, ~0u, 0) < 0)
        _exit(EXIT_FAILURE);

    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    if (raise_loopback() < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, 1) < 0 || connect(client, (struct sockaddr *)&address, sizeof address) < 0 ||
        accept(listener, NULL, NULL) < 0)
        _exit(EXIT_FAILURE);
    /* Our own program is mapped through a mount that CRIU cannot see from here. */
    execl("/bin/sleep", "sleep", "600", NULL);
    _exit(EXIT_FAILURE);
}

static int dump_trial_subject(struct error *err)
{
    _auto_(criu_run_free) struct criu_run run = {.action = "dump", .kept_fds = {-1}};
    int ready[2];
    char byte;

    int program = open_tree(AT_FDCWD, criu.program, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (program < 0 || mount("hutch", "/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0 ||
        criu_move_program(program) < 0 || raise_loopback() < 0 || pipe(ready) < 0)
        return error_errno(err, "prepare a trial dump");

    pid_t subject = (pid_t)syscall(SYS_clone, CLONE_NEWPID | CLONE_NEWNET | SIGCHLD, NULL, NULL, NULL, NULL);
    if (subject == 0)
        be_trial_subject(ready[1]);
    if (subject < 0 || close(ready[1]) < 0 || read(ready[0], &byte, 1) < 0)
        return error_errno(err, "start a process for a trial dump");
    criu_add(&run, "--tree=%d", subject);
    criu_add(&run, "--images-dir=" CRIU_SCRATCH);
    return criu_run(&run, err);
}

/* In a child with mounts of its own, which answers with a struct error and the kernel's facts. */
static int try_program(struct error *err)
{
    _auto_close_ int answer_fd = memory_file((struct cursor){0});
    _auto_buffer_ struct buffer answer = {0};
    pid_t pid = answer_fd < 0 ? -1 : fork();

    if (pid == 0) {
        *err = (struct error){0};
        if (unshare(CLONE_NEWNS | CLONE_NEWNET) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
            error_write_system(err, -errno, "make namespaces for a trial dump");
        else if (dump_trial_subject(err) == 0)
            err->code = 0;
        buffer_add(&answer, err, sizeof *err);
        file_read(AT_FDCWD, CRIU_KERNEL_FACTS, MIB, &answer);
        _exit(pwrite(answer_fd, answer.data, answer.size, 0) < 0);
    }
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0)) < 0 ||
        fd_read_all(answer_fd, 2 * MIB, &answer) < 0)
        return error_errno(err, "make a trial dump");

    struct cursor rest = buffer_cursor(&answer);
    if (!cursor_copy(&rest, err, sizeof *err))
        return error_set(err, -EIO, "the trial dump was cut short");
    buffer_truncate(&criu.kernel_facts, 0);
    buffer_add_cursor(&criu.kernel_facts, rest);
    return err->code;
}

int criu_find(const struct config *config, struct error *err)
{
    _auto_free_ char *on_path = program_find("criu");
    bool is_chosen = strcasecmp(config->criu, "auto") != 0;
    const char *candidates[] = {is_chosen ? config->criu : CRIU_OWN_PROGRAM, is_chosen ? NULL : on_path};
    struct error why = {.message = "CRIU is not installed"};

    if (strcasecmp(config->criu, "off") == 0)
        return error_set(err, -ENOSYS, "the server's snapshot.criu is off: set it to auto");
    for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
        if (!candidates[i] || !realpath(candidates[i], criu.program)) {
            if (candidates[i] && is_chosen)
                error_write_system(&why, -errno, "find %s (snapshot.criu)", candidates[i]);
        } else if (try_program(&why) == 0) {
            return 0;
        } else {
            error_prepend(&why, "%s fails a trial dump", candidates[i]);
        }
    }
    *criu.program = '\0';
    return error_set(err, -ENOSYS, "%.300s: run \"sudo hutch doctor --fix criu\", and restart the server",
                     why.message);
}
