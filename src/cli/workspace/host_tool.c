#include "cli/workspace/host_tool.h"

#include "base/file.h"
#include "base/memory.h"
#include "warden/program.h"

#include <fcntl.h>
#include <sys/wait.h>

#define VARIABLES_MAX 16

/* Not by PATH, which may lead into the project, as to .venv/bin, and so to files that were just applied. */
static char *find_program(const char *name)
{
    static const char *const folders[] = {"/usr/local/bin", "/usr/bin", "/bin"};

    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        _auto_free_ char *path = xasprintf("%s/%s", folders[i], name);

        if (access(path, X_OK) == 0)
            return take_pointer(&path);
    }
    return NULL;
}

__attribute__((noreturn)) static void become(const struct host_tool *tool, const char *path, char **variables,
                                             int errors_fd)
{
    int fds[ARRAY_SIZE(tool->fds)], nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

    for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
        fds[i] = i == STDERR_FILENO ? errors_fd : tool->fds[i] ?: nothing;
    child_reset_signals();
    if (fd_arrange(fds, ARRAY_SIZE(fds)) == 0 && chdir(tool->folder ?: "/") == 0)
        execve(path, (char *const *)tool->words, variables);
    _exit(127);
}

int host_tool_run(const struct host_tool *tool, struct error *err)
{
    _auto_close_ int errors_fd = memory_file(cursor_of_string(""));
    _auto_free_ char *path = find_program(tool->words[0]);
    char *variables[VARIABLES_MAX + 1] = {"PATH=/usr/bin:/bin", "LC_ALL=C"},
                                    said[ERROR_MESSAGE_SIZE / 2] = "";
    const char *name = tool->words[0];
    int status;

    if (!path)
        return error_set(err, -ENOSYS, "this needs the program %s: install it in /usr/bin", name);
    for (size_t i = 2; tool->variables && tool->variables[i - 2] && i < VARIABLES_MAX; i++)
        variables[i] = (char *)tool->variables[i - 2];

    pid_t pid = errors_fd < 0 ? -1 : fork();
    if (pid == 0)
        become(tool, path, variables, errors_fd);
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return error_errno(err, "run %s", name);
    if (WIFEXITED(status) && WEXITSTATUS(status) <= tool->highest_success)
        return 0;
    if (pread(errors_fd, said, sizeof said - 1, 0) <= 0)
        return error_set(err, -EIO, "%s failed and gave no reason", name);
    return error_set(err, -EIO, "%s says: %.*s", name, (int)strcspn(said, "\n"), said);
}
