#include "original.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "namespaces.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* The sleep is what ends the container if the benchmark is killed. */
static const char init_script[] =
    "ip link set lo up && \"$@\" && printf ready && exec sleep 1800 <&- >&- 2>&-";

const char *const original_devices[] = {"full", "null", "random", "tty", "urandom", "zero"};

struct job {
    const char *rootfs;
    const struct holder *holder;
    int output_fd;
};

static bool make_dev(void)
{
    if (mount("tmpfs", "dev", "tmpfs", MS_NOSUID, "mode=755") < 0)
        return false;
    for (size_t i = 0; i < ORIGINAL_DEVICE_COUNT; i++) {
        _auto_free_ char *outside = xasprintf("/dev/%s", original_devices[i]);
        const char *inside = outside + 1;

        if (mknod(inside, S_IFREG | 0666, 0) < 0 || mount(outside, inside, NULL, MS_BIND, NULL) < 0)
            return false;
    }
    return true;
}

static const char *enter_and_hold(const void *argument)
{
    const struct job *job = argument;
    const char *argv[4 + ARRAY_SIZE(job->holder->argv)] = {"/bin/sh", "-c", init_script, "sh"};

    memcpy(argv + 4, job->holder->argv, sizeof job->holder->argv);
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount(job->rootfs, job->rootfs, NULL, MS_BIND, NULL) < 0 || chdir(job->rootfs) < 0)
        return "bind the root";
    if (!make_dev())
        return "make /dev";
    if (!namespaces_change_root())
        return "change the root";
    /* CRIU takes no session or descriptor that reaches outside. */
    if (setsid() < 0 || dup2(job->output_fd, STDOUT_FILENO) < 0 || dup2(job->output_fd, STDERR_FILENO) < 0)
        return "let go of the caller";
    fd_close_others(NULL, 0);
    execve(argv[0], (char *const *)argv, (char *[]){"PATH=/usr/sbin:/usr/bin:/sbin:/bin", NULL});
    return "run the init";
}

int original_start(const struct scratch *scratch, const struct holder *holder, pid_t *ret, struct error *err)
{
    _auto_buffer_ struct buffer said = {0}, shown = {0};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");

    _auto_close_ int output = ends[0];
    pid_t pid = namespaces_spawn(0, enter_and_hold, &(struct job){scratch->rootfs, holder, ends[1]}, err);
    close(ends[1]);
    if (pid < 0)
        return pid;
    *ret = pid;

    fd_read_all(output, MIB, &said);
    if (text_equal(buffer_text(&said), "ready"))
        return 0;
    text_add_printable(&shown, buffer_cursor(&said));
    return error_set(err, -EIO, "the container for CRIU did not start: %s", buffer_text(&shown));
}
