/* gVisor's agent, and under another pid its sudo. */
#include "guest/agent.h"
#include "guest/gvisor/stand_ins.h"
#include "guest/side/steward.h"
#include "guest/side/tunnel.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#define BACKLOG 512

static int begin(const struct order *order, struct error *err)
{
    memory_guard_set(order->memory);
    return redirect_traffic(err) ?: limit_processes(order->pids, err);
}

/* A copy has no record of what was redirected, so there a reset would never arrive. */
static int hold(struct error *err)
{
    tunnel_reset_all();
    return 0;
}

static int wake(const struct order *order, struct error *err)
{
    return order->is_copy ? begin(order, err) : 0;
}

static void step(void)
{
    sudo_step();
    memory_guard_step();
}

/* Only standard descriptors come back after a restore, so those are what we are given. */
static int arrange_descriptors(struct error *err)
{
    if (dup2(STDIN_FILENO, CHANNEL_FD_FROM_HOST) < 0 || dup2(STDIN_FILENO, CHANNEL_FD_TO_HOST) < 0 ||
        dup2(STDOUT_FILENO, SIDE_FD) < 0)
        return error_errno(err, "take the channel");

    _auto_close_ int null = open("/dev/null", O_RDWR);
    return null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0
               ? error_errno(err, "open /dev/null")
               : 0;
}

static int open_sockets(struct capture *capture, struct error *err)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(CAPTURE_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};

    for (int i = CAPTURE_TCP; i <= CAPTURE_DNS; i++) {
        int fd =
            socket(AF_INET, (i == CAPTURE_TCP ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

        capture->fds[i] = fd;
        if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
            (i == CAPTURE_TCP && listen(fd, BACKLOG) < 0))
            return error_errno(err, "make sockets for the sandbox's traffic");
    }
    return 0;
}

int main(int argc, char **argv)
{
    struct steward steward = {
        .is_redirected = true, .begin = begin, .hold = hold, .wake = wake, .step = step};
    struct error err;

    if (getpid() != 1)
        return sudo_client(argv);
    prctl(PR_CAPBSET_DROP, CAP_NET_RAW); /* It is for the redirection alone. */
    duties.lacks_attributes = duties.invents_inode_numbers = true;
    duties.count_memory_kills = memory_guard_kills;
    if (arrange_descriptors(&err) == 0 && open_sockets(&steward.capture, &err) == 0 && sudo_listen(&err) == 0)
        return steward_run(&steward);
    dprintf(STDERR_FILENO, "hutch-agent: %s\n", err.message);
    return EXIT_FAILURE;
}
