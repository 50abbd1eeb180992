#include "monitor/monitor.h"

#include "wire/capture.h"

#include <sched.h>
#include <sys/mount.h>

#define COMMAND(words) JAIL_RUNSC "\0" JAIL_RUNSC_STATE "\0" words "\0" JAIL_RUNSC_ID
#define run_command(words, folder_fd, err)                                                                   \
    run(cursor_of(COMMAND(words), sizeof COMMAND(words)), folder_fd, err)

static bool is_halted;

/* gVisor copies this network's addresses, for a restore too. It has no link to anything. */
static int make_network(void)
{
    struct error ignored;

    if (unshare(CLONE_NEWNET) < 0 || capture_claim_all_addresses(&ignored) < 0)
        return -1;
    /* runsc takes a file in there as proof of the host's own network, which on recent kernels it is not. */
    return mount("hutch", "/proc/sys/net/core", "tmpfs", MS_RDONLY, "size=4k");
}

int runner_start(const struct plan *plan, int channel_fd, int side_fd, struct error *err)
{
    pid_t pid = child_start(plan->arguments, (int[]){channel_fd, side_fd, LOG}, 3, make_network, err);

    close(channel_fd);
    close(side_fd);
    return pid < 0 ? pid : child_await(pid, err);
}

static int run(struct cursor arguments, int folder_fd, struct error *err)
{
    pid_t pid = child_start(arguments, (int[]){-1, LOG, LOG, folder_fd}, 4, NULL, err);

    return pid < 0 ? pid : child_await(pid, err);
}

/* A checkpoint alone would let it run on before its files are copied. */
int runner_save(int folder_fd, struct error *err)
{
    if (!is_halted && run_command("pause", -1, err) < 0)
        return err->code;
    is_halted = true;

    int r = run_command("checkpoint\0--leave-running\0--compression=none\0--image-path=/proc/self/fd/3",
                        folder_fd, err);
    if (r < 0 && strstr(err->message, "deleted and invalidated"))
        return error_set(err, r,
                         "gVisor cannot save a process that has a deleted file open, or a deleted working "
                         "folder: end that process, or set memory to false");
    return r;
}

int runner_go_on(struct error *err)
{
    bool was_halted = is_halted;

    is_halted = false;
    return was_halted ? run_command("resume", -1, err) : 0;
}
