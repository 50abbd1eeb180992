#include "scratch.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

unsigned scratch_next_number(void)
{
    static unsigned last;

    return ++last;
}

const char *scratch_path(const struct scratch *scratch, const char *name, char ret[SCRATCH_PATH_SIZE])
{
    snprintf(ret, SCRATCH_PATH_SIZE, "%s/%s", scratch->path, name);
    return ret;
}

int scratch_open(struct scratch *scratch, const char *rootfs, struct error *err)
{
    char path[] = "/tmp/hutch-bench.XXXXXX";

    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return error_errno(err, "make a mount namespace");
    if (!mkdtemp(path))
        return error_errno(err, "make a folder in /tmp");
    text_copy(scratch->path, sizeof scratch->path, path);
    scratch_path(scratch, "rootfs", scratch->rootfs);
    scratch_path(scratch, "log", scratch->log);

    if (mount("tmpfs", path, "tmpfs", 0, "mode=755") < 0 || mkdir(scratch->rootfs, 0755) < 0)
        return error_errno(err, "mount a tmpfs on %s", path);
    if (mount(rootfs, scratch->rootfs, NULL, MS_BIND, NULL) < 0 ||
        mount(NULL, scratch->rootfs, NULL, MS_BIND | MS_REMOUNT | MS_RDONLY, NULL) < 0)
        return error_errno(err, "use the folder %s as a root filesystem", rootfs);
    return 0;
}

void scratch_close(struct scratch *scratch)
{
    if (scratch->path[0]) {
        umount2(scratch->path, MNT_DETACH);
        rmdir(scratch->path);
    }
    *scratch = (struct scratch){0};
}

int scratch_spawn(const struct scratch *scratch, const char *const *argv, pid_t *ret, struct error *err)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;

    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, scratch->log, O_WRONLY | O_CREAT | O_APPEND,
                                     0600);
    posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    /* Out of reach of Ctrl-C, which would stop runc with half a container made. */
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

    int r = -posix_spawnp(ret, argv[0], &files, &attributes, (char *const *)argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return r < 0 ? error_system(err, r, "run %s, which \"scripts/install-packages bench\" installs", argv[0])
                 : 0;
}

static void take_first_line(const struct scratch *scratch, struct buffer *out)
{
    _auto_buffer_ struct buffer text = {0};
    struct cursor line;

    file_read(AT_FDCWD, scratch->log, MIB, &text);
    unlink(scratch->log);

    struct cursor rest = buffer_cursor(&text);
    if (cursor_field(&rest, '\n', &line))
        text_add_printable(out, line);
}

int scratch_blame(const struct scratch *scratch, const char *program, struct error *err)
{
    _auto_buffer_ struct buffer said = {0};

    take_first_line(scratch, &said);
    return error_set(err, -EIO, "%s failed: %s", program, buffer_text(&said));
}

int scratch_run(const struct scratch *scratch, const char *const *argv, struct error *err)
{
    int status = 0, is_subreaper = 0;
    pid_t pid;

    if (scratch_spawn(scratch, argv, &pid, err) < 0)
        return err->code;
    prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
    for (pid_t ended = 0; ended != pid;)
        if ((ended = waitpid(is_subreaper ? -1 : pid, &status, 0)) < 0)
            return error_errno(err, "wait for %s", argv[0]);
    return status == 0 ? 0 : scratch_blame(scratch, argv[0], err);
}

int scratch_version(const struct scratch *scratch, const char *program, struct buffer *out, struct error *err)
{
    unlink(scratch->log);
    if (scratch_run(scratch, (const char *[]){program, "--version", NULL}, err) < 0)
        return err->code;
    take_first_line(scratch, out);
    return 0;
}
