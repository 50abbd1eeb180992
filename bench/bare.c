#include "bare.h"

#include "base/file.h"
#include "base/memory.h"
#include "namespaces.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

struct job {
    const char *folder;
    const char *program;
};

static char *folder_of(const struct scratch *scratch, unsigned number, const char *name)
{
    return xasprintf("%s/bare-%u/%s", scratch->path, number, name);
}

int bare_prepare(const struct scratch *scratch, unsigned number, struct error *err)
{
    static const char *const names[] = {"upper", "work", "root"};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        _auto_free_ char *path = folder_of(scratch, number, names[i]);
        int r = folder_make(path, 0755);

        if (r < 0)
            return error_system(err, r, "make %s", path);
    }
    return 0;
}

static const char *enter_and_run(const void *argument)
{
    const struct job *job = argument;

    if (chdir(job->folder) < 0 ||
        mount("overlay", "root", "overlay", 0,
              "lowerdir=../rootfs,upperdir=upper,workdir=work,userxattr,volatile") < 0)
        return "mount the overlay";
    if (chdir("root") < 0 || !namespaces_change_root())
        return "change the root";
    execve(job->program, (char *[]){(char *)job->program, NULL}, (char *[]){NULL});
    return "run the program";
}

int bare_run(const struct scratch *scratch, unsigned number, const char *program, struct error *err)
{
    _auto_free_ char *folder = folder_of(scratch, number, "");
    int status;

    pid_t pid = namespaces_spawn(CLONE_NEWCGROUP, enter_and_run, &(struct job){folder, program}, err);
    if (pid < 0)
        return pid;
    if (waitpid(pid, &status, 0) < 0)
        return error_errno(err, "wait for the bare container");
    return status == 0 ? 0 : error_set(err, -EIO, "the bare container failed");
}
