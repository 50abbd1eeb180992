#include "warden/tiers/common/pipes.h"

#include "wire/frame.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define PIPE_SIZE MIB

static int reopen(int fd, int access)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return open(path, access | O_NONBLOCK | O_CLOEXEC);
}

static int make_pipe(int *ret_read, int *ret_write, uint64_t *ret_inode)
{
    struct stat st;
    int ends[2];

    if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0)
        return -1;
    *ret_read = ends[0];
    *ret_write = ends[1];
    fcntl(ends[0], F_SETPIPE_SZ, (int)PIPE_SIZE); /* A host that refuses is only slower. */
    if (fstat(ends[0], &st) < 0)
        return -1;
    *ret_inode = st.st_ino;
    return 0;
}

int channel_pipes_make(struct channel_pipes *pipes, struct error *err)
{
    _auto_close_ int read_only = -1;

    /* Being a writer of its own input, the agent sees no end of file while the server is away. */
    if (make_pipe(&pipes->host[CHANNEL_READ_END], &pipes->to_host, &pipes->inodes[CHANNEL_READ_END]) < 0 ||
        make_pipe(&read_only, &pipes->host[CHANNEL_WRITE_END], &pipes->inodes[CHANNEL_WRITE_END]) < 0 ||
        (pipes->from_host = reopen(read_only, O_RDWR)) < 0)
        return error_errno(err, "make the channel's pipes");
    return 0;
}

void channel_pipes_close(struct channel_pipes *pipes)
{
    close_fd(&pipes->host[CHANNEL_READ_END]);
    close_fd(&pipes->host[CHANNEL_WRITE_END]);
    close_fd(&pipes->from_host);
    close_fd(&pipes->to_host);
}

/* The guest chooses what lies behind its descriptors, so each is identified before it is really opened. */
static int reopen_end(pid_t agent, int agent_fd, uint64_t inode, int access)
{
    char path[48];
    struct statfs fs;
    struct stat st;

    snprintf(path, sizeof path, "/proc/%d/fd/%d", agent, agent_fd);
    _auto_close_ int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0)
        return errno == ENOENT ? -ESRCH : -errno;
    if (fstatfs(handle, &fs) < 0 || fs.f_type != PIPEFS_MAGIC || fstat(handle, &st) < 0 || st.st_ino != inode)
        return -ESRCH;

    int fd = reopen(handle, access);
    return fd < 0 ? -errno : fd;
}

int channel_pipes_reopen(pid_t agent, const uint64_t inodes[CHANNEL_ENDS], int ret[CHANNEL_ENDS],
                         struct error *err)
{
    _auto_close_ int read_end = reopen_end(agent, CHANNEL_FD_TO_HOST, inodes[CHANNEL_READ_END], O_RDONLY);
    _auto_close_ int write_end = reopen_end(agent, CHANNEL_FD_FROM_HOST, inodes[CHANNEL_WRITE_END], O_WRONLY);

    if (read_end < 0 || write_end < 0)
        return error_system(err, read_end < 0 ? read_end : write_end, "reopen the channel of process %d",
                            agent);
    ret[CHANNEL_READ_END] = take_fd(&read_end);
    ret[CHANNEL_WRITE_END] = take_fd(&write_end);
    return 0;
}
