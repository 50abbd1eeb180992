#include "self.h"

#include "base/file.h"
#include "base/memory.h"
#include "command.h"

#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/wait.h>

#define SELF "/proc/self/exe"
#define FOLDER "/home/user"
#define ARGUMENTS_MAX 16

static const char loader[] = FOLDER "/loader", program[] = FOLDER "/hutch-bench";

struct installation {
    const struct sandbox *sandbox;
    struct error *err;
};

static int install_library(struct dl_phdr_info *library, size_t size, void *argument)
{
    const struct installation *to = argument;
    const char *slash = strrchr(library->dlpi_name, '/');

    if (!slash) /* the program itself, or the vDSO */
        return 0;

    _auto_free_ char *path = xasprintf(FOLDER "%s", slash);
    bool is_loader = library->dlpi_addr == getauxval(AT_BASE);
    return sandbox_upload(to->sandbox, library->dlpi_name, is_loader ? loader : path, to->err);
}

int self_install(const struct sandbox *sandbox, struct error *err)
{
    if (sandbox_upload(sandbox, SELF, program, err) < 0 ||
        dl_iterate_phdr(install_library, &(struct installation){sandbox, err}) < 0)
        return err->code;
    return command_run(sandbox, (const char *[]){"/bin/chmod", "+x", loader, NULL}, NULL, err);
}

static int spawn(const char *const *argv, int stdout_fd, pid_t *ret)
{
    posix_spawn_file_actions_t files;

    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, stdout_fd, STDOUT_FILENO);

    int r = -posix_spawn(ret, SELF, &files, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&files);
    return r;
}

static int run_on_host(const char *const *argv, struct buffer *stdout_text, struct error *err)
{
    int ends[2], status;
    pid_t pid;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");

    _auto_close_ int output = ends[0];
    int r = spawn(argv, ends[1], &pid);
    close(ends[1]);
    if (r < 0)
        return error_system(err, r, "run " SELF);

    r = fd_read_all(output, GIB, stdout_text);
    close_fd(&output);
    if (waitpid(pid, &status, 0) < 0 || r < 0 || status != 0)
        return error_set(err, -EIO, "the client failed on the host");
    return 0;
}

int self_run(const struct sandbox *sandbox, const char *const *arguments, struct buffer *stdout_text,
             struct error *err)
{
    enum {
        PROGRAM_AT = 3
    };
    const char *argv[ARGUMENTS_MAX + 1] = {loader, "--library-path", FOLDER, [PROGRAM_AT] = program};

    for (size_t i = PROGRAM_AT + 1; i < ARGUMENTS_MAX && *arguments; i++)
        argv[i] = *arguments++;
    if (!sandbox)
        return run_on_host(argv + PROGRAM_AT, stdout_text, err);
    return command_output(sandbox, argv, stdout_text, err);
}
