#include "warden/program.h"

#include "base/file.h"
#include "base/memory.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define ARGUMENTS_MAX 8

char *program_find(const char *name)
{
    const char *path = getenv("PATH");
    _auto_free_ char *all = xasprintf("%s:/usr/sbin:/usr/bin:/sbin:/bin", path ? path : "");
    struct cursor folders = cursor_of_string(all), folder;

    while (cursor_field(&folders, ':', &folder)) {
        _auto_free_ char *candidate = xasprintf("%.*s/%s", (int)folder.size, folder.data, name);

        if (cursor_accept(&folder, "/") && access(candidate, X_OK) == 0)
            return take_pointer(&candidate);
    }
    return NULL;
}

int program_check_status(const char *name, int status, struct error *err)
{
    if (WIFSIGNALED(status))
        return error_set(err, -EINTR, "%s was ended by signal %d", name, WTERMSIG(status));
    if (WEXITSTATUS(status) != 0)
        return error_set(err, -EIO, "%s failed with status %d, for the reason above", name,
                         WEXITSTATUS(status));
    return 0;
}

static int run(const char *name, const char *const *argv, int input_fd, int output_fd, struct error *err)
{
    _auto_free_ char *path = program_find(argv[0]);
    pid_t parent = getpid();
    int status;

    if (!path)
        return error_set(err, -ENOENT, "%s is not installed: run \"sudo hutch doctor --fix packages\"",
                         argv[0]);

    pid_t pid = fork();
    if (pid == 0) {
        child_follow_parent(parent);
        child_reset_signals();
        dup2(input_fd, STDIN_FILENO);
        dup2(output_fd, STDOUT_FILENO);
        execv(path, (char *const *)argv);
        _exit(127);
    }
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return error_errno(err, "run %s", path);
    return program_check_status(name, status, err);
}

int program_run(const char *const *argv, struct error *err)
{
    _auto_close_ int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    return null < 0 ? error_errno(err, "open /dev/null") : run(argv[0], argv, null, null, err);
}

static int run_script(const char *name, struct cursor script, const char *const *arguments,
                      struct cursor input, struct buffer *ret_output, struct error *err)
{
    _auto_close_ int in = memory_file(input), out = memory_file((struct cursor){0});
    const char *argv[ARGUMENTS_MAX + 1] = {"bash", "-c", (const char *)script.data, name};
    int r = MIN_OF(in, out);

    if (r < 0)
        return error_system(err, r, "run %s", name);
    for (size_t i = 4; i < ARGUMENTS_MAX && *arguments; i++)
        argv[i] = *arguments++;

    int outcome = run(name, argv, in, out, err);
    r = lseek(out, 0, SEEK_SET) < 0 ? -errno : fd_read_all(out, MIB, ret_output);
    return outcome ?: r < 0 ? error_system(err, r, "read the output of %s", name) : 0;
}

int program_run_script(const char *name, struct cursor script, const char *argument, struct cursor input,
                       struct buffer *ret_output, struct error *err)
{
    return run_script(name, script, (const char *[]){argument, NULL}, input, ret_output, err);
}

int program_run_helper(const char *name, struct cursor script, const char *const *arguments,
                       struct cursor input, struct error *err)
{
    _auto_buffer_ struct buffer output = {0};
    int r = run_script(name, script, arguments, input, &output, err);
    struct cursor reason = cursor_trim(buffer_cursor(&output));

    return r < 0 && reason.size > 0 ? error_set(err, r, "%.*s", (int)reason.size, reason.data) : r;
}

void child_reset_signals(void)
{
    sigset_t none;

    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

void child_follow_parent(pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
}
