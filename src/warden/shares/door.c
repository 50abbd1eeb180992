#include "warden/shares/door.h"

#include "base/file.h"
#include "base/memory.h"
#include "warden/program.h"
#include "warden/shares/offer.h"
#include "warden/shares/share.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#define VISITS_MAX 64
/* So that one user who says nothing cannot keep the others out. */
#define VISITS_OF_ONE_USER_MAX 16
#define VISIT_S 15
#define SWEEP_S 60

struct visit {
    pid_t pid; /* 0: the place is free */
    uid_t user;
};

int door_open(const struct site *site, char ret_name[DOOR_NAME_SIZE], struct error *err)
{
    _auto_close_ int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(ret_name, DOOR_NAME_SIZE, "%s-%.13s", site->state.instance, site->boot_id);
    snprintf(address.sun_path, sizeof address.sun_path, SHARE_DOORS "/%s", ret_name);
    unlink(address.sun_path);
    if (fd < 0 || folder_make(SHARE_DOORS, 0755) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || chmod(address.sun_path, 0666) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "listen at %s", address.sun_path);
    return take_fd(&fd);
}

void door_remove(const char *name)
{
    _auto_free_ char *path = xasprintf(SHARE_DOORS "/%s", name);

    if (*name)
        unlink(path);
}

static void reap(struct visit visits[VISITS_MAX])
{
    for (struct visit *visit = visits; visit < visits + VISITS_MAX; visit++)
        if (visit->pid != 0 && waitpid(visit->pid, NULL, WNOHANG) != 0)
            visit->pid = 0;
}

static struct visit *find_place(struct visit visits[VISITS_MAX], uid_t user)
{
    struct visit *place = NULL;
    size_t count = 0;

    for (struct visit *visit = visits; visit < visits + VISITS_MAX; visit++) {
        if (visit->pid == 0)
            place = visit;
        else
            count += visit->user == user;
    }
    return count < VISITS_OF_ONE_USER_MAX ? place : NULL;
}

static void admit(const struct site *site, int door_fd, struct visit visits[VISITS_MAX])
{
    _auto_close_ int client = accept4(door_fd, NULL, NULL, SOCK_CLOEXEC);
    struct ucred peer;
    socklen_t size = sizeof peer;
    struct visit *place =
        getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? find_place(visits, peer.uid) : NULL;

    if (!place)
        return;

    pid_t pid = fork();
    if (pid == 0) {
        close(door_fd);
        close(site->state.lock_fd); /* Or a slow client would hold up the next server. */
        child_reset_signals();
        alarm(VISIT_S);
        offer_serve(site, client);
        _exit(EXIT_SUCCESS);
    }
    *place = (struct visit){MAX_OF(pid, 0), peer.uid};
}

static void on_child_ended(int number)
{
}

void door_run(const struct site *site, int door_fd)
{
    struct visit visits[VISITS_MAX] = {0};
    sigset_t waiting;

    /* A child's end interrupts the wait, so that it is reaped at once. */
    signal(SIGCHLD, on_child_ended);
    sigprocmask(SIG_BLOCK, NULL, &waiting);
    sigdelset(&waiting, SIGCHLD);
    for (;;) {
        int r = ppoll(&(struct pollfd){.fd = door_fd, .events = POLLIN}, 1,
                      &(struct timespec){.tv_sec = SWEEP_S}, &waiting);

        reap(visits);
        if (r > 0)
            admit(site, door_fd, visits);
        else if (r == 0)
            share_expire_offers(&site->pool, 0);
    }
}
