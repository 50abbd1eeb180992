#include "warden/program.h"

#include "base/cursor.h"
#include "base/memory.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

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

int program_run(const char *const *argv, struct error *err)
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
        dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
        execv(path, (char *const *)argv);
        _exit(127);
    }
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return error_errno(err, "run %s", path);
    return program_check_status(argv[0], status, err);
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
