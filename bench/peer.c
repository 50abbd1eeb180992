#include "peer.h"

#include <arpa/inet.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

int peer_listen(int type, const char *ipv4, uint16_t *port, struct error *err)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(*port)};
    socklen_t address_size = sizeof address;
    int on = 1;

    inet_pton(AF_INET, ipv4, &address.sin_addr);
    _auto_close_ int fd = socket(AF_INET, type | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0) ||
        getsockname(fd, (struct sockaddr *)&address, &address_size) < 0)
        return error_errno(err, "listen on %s port %u", ipv4, *port);
    *port = ntohs(address.sin_port);
    return take_fd(&fd);
}

int peer_start(pid_t *ret, int fd, void (*serve)(int fd, const void *argument), const void *argument,
               struct error *err)
{
    _auto_close_ int taken = fd;

    if (taken < 0)
        return taken;

    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, "start a peer process");
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        serve(taken, argument);
        _exit(1);
    }
    *ret = pid;
    return 0;
}

void peer_stop(pid_t *pid)
{
    if (*pid > 0) {
        kill(*pid, SIGKILL);
        waitpid(*pid, NULL, 0);
    }
    *pid = 0;
}
