#include "warden/tiers/common/agent_process.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>

#define PARENT_FIELD 4
#define START_TIME_FIELD 22
#define EXIT_WAIT_MS 60000

static int read_stat_field(pid_t pid, int wanted, uint64_t *ret)
{
    _auto_buffer_ struct buffer text = {0};
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int r = file_read(AT_FDCWD, path, 4 * KIB, &text);
    if (r < 0)
        return r == -ENOENT ? -ESRCH : r;

    /* The second field is a name of the process's choosing, and ends at the last parenthesis. */
    const char *name_end = strrchr(buffer_text(&text), ')');
    struct cursor rest = cursor_of_string(name_end ? name_end : ""), field = {0};
    for (int number = 2; number <= wanted; number++)
        if (!cursor_field(&rest, ' ', &field))
            return -EBADMSG;
    return text_to_u64(field, ret) ? 0 : -EBADMSG;
}

int process_start_time(pid_t pid, uint64_t *ret_ticks)
{
    return read_stat_field(pid, START_TIME_FIELD, ret_ticks);
}

int process_parent(pid_t pid, uint64_t *ret_pid)
{
    return read_stat_field(pid, PARENT_FIELD, ret_pid);
}

int agent_process_open(pid_t pid, uint64_t start_time, struct error *err)
{
    _auto_close_ int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    uint64_t actual = 0;

    /* EINVAL and ENOENT mean that the number is a thread's now, or that the process is half reaped. */
    int r = pidfd >= 0                           ? process_start_time(pid, &actual)
            : errno == EINVAL || errno == ENOENT ? -ESRCH
                                                 : -errno;
    if (r == 0 && actual != start_time)
        r = -ESRCH;
    return r < 0 ? error_system(err, r, "find the sandbox's first process, %d", pid) : take_fd(&pidfd);
}

void agent_process_kill(int pidfd)
{
    syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0);
}

int agent_process_await_exit(int pidfd, struct error *err)
{
    struct pollfd exit = {.fd = pidfd, .events = POLLIN};

    if (TEMP_FAILURE_RETRY(poll(&exit, 1, EXIT_WAIT_MS)) <= 0)
        return error_set(err, -EBUSY,
                         "a killed process of the sandbox is stuck in the kernel: see \"dmesg\"");
    return 0;
}
