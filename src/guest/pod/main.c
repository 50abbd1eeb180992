/* A pod's agent, and under another pid its chores. Its traffic was redirected before it started. */
#include "base/file.h"
#include "guest/agent.h"
#include "guest/chores/chores.h"
#include "guest/pod/report.h"
#include "guest/side/steward.h"
#include "wire/pod.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/resource.h>

#define RETRY_US 20000
#define OPEN_FILES_MAX 65536

/* The kubelet may start the porter later than us, and the node gives up on a pod that takes too long. */
static int join_porter(int as_fd, struct error *err)
{
    const struct sockaddr_in porter = {
        .sin_family = AF_INET, .sin_port = htons(PORTER_AGENT_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};

    for (;; usleep(RETRY_US)) {
        _auto_close_ int fd = socket(AF_INET, SOCK_STREAM, 0);

        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        if (connect(fd, (const struct sockaddr *)&porter, sizeof porter) == 0 && dup2(fd, as_fd) >= 0)
            return 0;
        if (errno != ECONNREFUSED)
            return error_errno(err, "reach the porter");
    }
}

static int take_lanes(struct error *err)
{
    /* So that no new socket has a number that is about to be given to another. */
    for (int fd = CHANNEL_FD_FROM_HOST; fd <= SIDE_FD; fd++)
        dup2(STDERR_FILENO, fd);
    if (join_porter(CHANNEL_FD_FROM_HOST, err) < 0 || join_porter(SIDE_FD, err) < 0)
        return err->code;
    return dup2(CHANNEL_FD_FROM_HOST, CHANNEL_FD_TO_HOST) < 0 ? error_errno(err, "take the channel") : 0;
}

/* Some runtimes allow a billion, and programs that close them all would take minutes. */
static void limit_open_files(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = MIN_OF(files.rlim_max, (rlim_t)OPEN_FILES_MAX);
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

int main(int argc, char **argv)
{
    struct steward steward = {0};
    struct error err;

    if (getpid() != 1)
        return chore_run(argc, argv);
    duties.report = &report_operation;
    duties.count_memory_kills = report_memory_kills;
    limit_open_files();
    if (take_lanes(&err) == 0 && steward_await_redirected(&steward, &err) == 0)
        return steward_run(&steward);
    dprintf(STDERR_FILENO, "hutch-agent: %s\n", err.message);
    return EXIT_FAILURE;
}
