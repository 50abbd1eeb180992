#include "guest/agent.h"

#include "guest/call.h"
#include "guest/link.h"
#include "guest/loop.h"
#include "guest/process.h"
#include "guest/watcher.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>

struct duties duties = {.to_host_fd = CHANNEL_FD_TO_HOST, .commands_cgroup_fd = -1};

static bool adopt(int fd)
{
    return fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 && fcntl(fd, F_SETFL, O_NONBLOCK) == 0;
}

int agent_run(void)
{
    /* Being undumpable would do the same, but after a restore it gives our /proc entries to the host's root.
     */
    prctl(PR_CAPBSET_DROP, AGENT_OWN_CAPABILITY);
    prctl(PR_SET_NAME, "hutch-agent");
    umask(022);
    if (!adopt(CHANNEL_FD_FROM_HOST) || !adopt(duties.to_host_fd) || processes_init() < 0)
        return EXIT_FAILURE;

    for (;;) {
        if (!duties.is_held)
            link_receive();
        processes_step();
        watchers_step();
        calls_step();
        link_flush();
        if (duties.step)
            duties.step();
        loop_wait();
    }
}
