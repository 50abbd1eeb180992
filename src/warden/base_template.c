#include "warden/base_template.h"

#include "base/file.h"
#include "base/memory.h"
#include "warden/embedded.h"
#include "warden/program.h"
#include "wire/warden.h"

#include <fcntl.h>
#include <ftw.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define FINISHED "templates/" BASE_TEMPLATE
#define UNFINISHED FINISHED ".new"

static int remove_tree(const char *path, struct error *err)
{
    return program_run((const char *[]){"rm", "-rf", "--one-file-system", "--", path, NULL}, err);
}

/* As PID 1 of its own namespaces, it takes every process and mount of the build with it when we die. */
__attribute__((noreturn)) static void run_script(int parent_alive_fd, const char *target, const char *cache,
                                                 const char *source)
{
    char byte;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (read(parent_alive_fd, &byte, 1) == 0)
        _exit(EXIT_FAILURE);
    child_reset_signals();
    dup2(STDERR_FILENO, STDOUT_FILENO);
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0 &&
        freopen("/dev/null", "r", stdin))
        execl("/bin/bash", "bash", "-c", embedded_base_script().data, "build", target, cache,
              *source ? source : NULL, NULL);
    log_error("cannot start the build of base: %s", strerror(errno));
    _exit(EXIT_FAILURE);
}

static int build(const char *target, const char *cache, const char *source, struct error *err)
{
    int alive[2], status;

    if (pipe2(alive, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_errno(err, "make a pipe");

    _auto_close_ int child_end = alive[0], our_end = alive[1];
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWPID | CLONE_NEWNS | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid == 0) {
        close_fd(&our_end);
        run_script(child_end, target, cache, source);
    }
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return error_errno(err, "run the build of base");
    return program_check_status("the build of base", status, err);
}

int base_template_ensure(const struct site *site, struct error *err)
{
    const struct state_folder *state = &site->state;
    _auto_free_ char *target = xasprintf("%s/%s", state->path, UNFINISHED);
    _auto_free_ char *cache = xasprintf("%s/cache", state->path);
    int r;

    if (faccessat(state->fd, FINISHED, F_OK, 0) == 0)
        return 0;
    log_info("making the base template, which only the first start has to do");
    unlinkat(state->fd, FINISHED ".defaults", 0);
    unlinkat(state->fd, FINISHED ".digest", 0);
    unlinkat(state->fd, FINISHED ".img", 0);
    unlinkat(state->fd, FINISHED ".size", 0);
    if ((r = remove_tree(target, err)) < 0)
        return r;
    if (mkdir(target, 0755) < 0)
        return error_errno(err, "make %s", target);
    if ((r = build(target, cache, site->config->base_from, err)) < 0)
        return r;
    if (syncfs(state->fd) < 0 || renameat(state->fd, UNFINISHED, state->fd, FINISHED) < 0)
        return error_errno(err, "finish %s", target);
    return remove_tree(cache, err);
}

bool base_template_is_empty(const struct site *site)
{
    return faccessat(site->state.fd, FINISHED "/.empty", F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static uint64_t size_so_far;

static int add_size(const char *path, const struct stat *st, int kind, struct FTW *place)
{
    size_so_far += S_ISREG(st->st_mode) ? (uint64_t)st->st_size : 0;
    return 0;
}

/* Counted once, since a start is otherwise quick. */
uint64_t base_template_size(const struct site *site)
{
    _auto_free_ char *path = xasprintf("%s/" FINISHED, site->state.path);
    _auto_buffer_ struct buffer text = {0};

    if (file_read_u64(site->state.fd, FINISHED ".size", &size_so_far) == 0 ||
        nftw(path, add_size, 32, FTW_PHYS) < 0)
        return size_so_far;

    _auto_close_ int folder = openat(site->state.fd, "templates", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    buffer_printf(&text, "%llu\n", (unsigned long long)size_so_far);
    file_replace(folder, BASE_TEMPLATE ".size", buffer_cursor(&text), 0644);
    return size_so_far;
}
