#include "warden/crew.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "warden/dialer.h"
#include "warden/egress_files.h"
#include "warden/keeper.h"
#include "warden/program.h"
#include "warden/shares/door.h"
#include "warden/worker.h"
#include "wire/egress.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define KEEPER_NAME "hutch-keeper"
#define DOOR_NAME "hutch-door"
#define EGRESS_NAME "hutch-egress"
#define EGRESS_PLACE 0
#define GRACE_MS 10000
#define PARKING_GRACE_MS 3600000 /* the pod's own grace ends first */

/* Returns 0 in the child. */
static pid_t add_member(struct crew *crew, const char *name)
{
    pid_t supervisor = getpid();
    pid_t pid = fork();

    if (pid > 0)
        crew->members[text_equal(name, EGRESS_NAME) ? EGRESS_PLACE : crew->count++] =
            (struct crew_member){pid, name};
    if (pid != 0)
        return pid;
    child_follow_parent(supervisor);
    prctl(PR_SET_NAME, name);
    /* No terminal: Ctrl-C is for the supervisor, which stops us in order. */
    setsid();
    return 0;
}

static void keep_only(const struct site *site, int own_fd)
{
    const struct pool *pool = &site->pool;
    int kept[SHELF_COUNT + 8] = {[SHELF_COUNT] = own_fd, site->state.lock_fd, site->cgroups.host_root_fd,
                                 pool->image_fd,         pool->loop_fd,       pool->root_fd,
                                 pool->quotas_fd,        site->host_mounts_fd};

    memcpy(kept, pool->shelves, sizeof pool->shelves);
    fd_close_others(kept, ARRAY_SIZE(kept));
}

static int start_workers(struct crew *crew, const struct crew_orders *orders, enum warden_lane lane,
                         int *ret_api_end, struct error *err)
{
    long count = MIN_OF(sysconf(_SC_NPROCESSORS_ONLN) + 2, (CREW_SIZE_MAX - 5L) / WARDEN_LANE_COUNT);
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "make the warden's socket");
    *ret_api_end = ends[0];

    _auto_close_ int workers_end = ends[1];
    for (long i = 0; i < count; i++) {
        pid_t pid = add_member(crew, "hutch-worker");

        if (pid < 0)
            return error_errno(err, "start a worker");
        if (pid == 0) {
            keep_only(orders->site, workers_end);
            worker_run(orders->site, lane, workers_end, &orders->handover);
        }
    }
    return 0;
}

static int write_handover(const void *handover, size_t size, const struct buffer *rest, struct error *err)
{
    _auto_(buffer_wipe) struct buffer all = {0};

    buffer_reserve(&all, size + rest->size);
    buffer_add(&all, handover, size);
    buffer_add_cursor(&all, buffer_cursor(rest));

    int fd = memory_file(buffer_cursor(&all));
    return fd < 0 ? error_system(err, fd, "hand the settings on") : fd;
}

/* A fresh exec shares no memory layout and no secret with root. */
__attribute__((noreturn)) static void execute_self(int program_fd, char *command, int *fds, int count)
{
    bool ok = (program_fd = fcntl(program_fd, F_DUPFD_CLOEXEC, count)) >= 0;

    fds[STDIN_FILENO] = fds[STDOUT_FILENO] = open("/dev/null", O_RDWR | O_CLOEXEC);
    fds[STDERR_FILENO] = STDERR_FILENO;
    if (ok && fd_arrange(fds, count) == 0)
        execveat(program_fd, "", (char *[]){"hutch", command, NULL}, (char *[]){NULL}, AT_EMPTY_PATH);
    log_error("cannot start %s: %s", command, strerror(errno));
    _exit(EXIT_FAILURE);
}

static int start_dialer(struct crew *crew, const struct crew_orders *orders, struct error *err)
{
    const struct cluster_config *config = &orders->site->config->cluster;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "make a socket for the dialer");

    _auto_close_ int api_end = ends[0], dialer_end = ends[1];
    pid_t pid = *config->node ? add_member(crew, "hutch-dialer") : 1;
    if (pid == 0) {
        if (setns(orders->host_network_fd, CLONE_NEWNET) < 0)
            _exit(EXIT_FAILURE);
        fd_close_others(&dialer_end, 1);
        dialer_run(orders->site->config, dialer_end);
    }
    return pid < 0 ? error_errno(err, "start the dialer") : take_fd(&api_end);
}

static int start_api(struct crew *crew, const struct crew_orders *orders, const int *lanes, struct error *err)
{
    int door[2];

    _auto_close_ int dialer = start_dialer(crew, orders, err);
    if (dialer < 0)
        return dialer;

    _auto_close_ int handover = write_handover(&orders->handover, sizeof orders->handover, &orders->pem, err);
    if (handover < 0)
        return handover;

    _auto_close_ int folder = state_folder_lend_to_api(&orders->site->state, orders->handover.uid, err);
    if (folder < 0)
        return folder;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, door) < 0)
        return error_errno(err, "make a socket for api");
    crew->egress_door_fd = door[0];

    _auto_close_ int api_door = door[1];
    int fds[API_FD_END] = {[API_FD_HANDOVER] = handover,
                           [API_FD_LISTENER] = orders->listen_fd,
                           [API_FD_DATA_FOLDER] = folder,
                           [API_FD_EGRESS_DOOR] = api_door,
                           [API_FD_DIALER] = dialer};
    memcpy(&fds[API_FD_FIRST_LANE], lanes, WARDEN_LANE_COUNT * sizeof *lanes);
    if ((crew->api = add_member(crew, "hutch-api")) == 0)
        execute_self(orders->program_fd, "internal-api", fds, API_FD_END);
    return crew->api < 0 ? error_errno(err, "start api") : 0;
}

/* Read anew each time, so that the workers, and the containers that they clone, never hold these keys. */
static int write_egress_handover(const struct crew_orders *orders, struct error *err)
{
    _auto_(buffer_wipe) struct buffer storage = {0}, pems = {0};
    struct egress_handover *handover =
        memset(buffer_reserve(&storage, sizeof *handover), 0, sizeof *handover);

    handover->config = *orders->site->config;
    handover->uid = orders->egress_uid;
    return egress_key_load(orders->site, &handover->private_key, err)
               ?: egress_pems_load(orders->site, &pems, err) ?: write_handover(handover, sizeof *handover, &pems, err);
}

bool crew_has_egress(const struct crew *crew)
{
    return crew->members[EGRESS_PLACE].pid != 0;
}

int crew_start_egress(struct crew *crew, const struct crew_orders *orders, struct error *err)
{
    _auto_close_ int handover = write_egress_handover(orders, err);
    int link[2], courier[2];

    if (handover < 0)
        return handover;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link) < 0)
        return error_errno(err, "make a socket for egress");

    _auto_close_ int api_end = link[0], egress_end = link[1];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, courier) < 0)
        return error_errno(err, "make a socket for egress");

    _auto_close_ int sender_end = courier[0], courier_end = courier[1];
    int fds[EGRESS_FD_END] = {[EGRESS_FD_HANDOVER] = handover,
                              [EGRESS_FD_LINK] = egress_end,
                              [EGRESS_FD_COURIER] = courier_end,
                              [EGRESS_FD_HOST_NETWORK] = orders->host_network_fd,
                              [EGRESS_FD_LOGINS] = egress_logins_fd()};
    pid_t pid = add_member(crew, EGRESS_NAME);
    if (pid == 0)
        execute_self(orders->program_fd, "internal-egress", fds, EGRESS_FD_END);
    if (pid < 0)
        return error_errno(err, "start egress");
    /* If api is not there to take it, egress sees its link close and leaves. */
    message_send(crew->egress_door_fd, "", 1, (int[]){api_end, sender_end}, 2);
    return 0;
}

static int start_door(struct crew *crew, const struct crew_orders *orders, struct error *err)
{
    pid_t door = add_member(crew, DOOR_NAME);

    if (door == 0) {
        keep_only(orders->site, orders->share_door_fd);
        door_run(orders->site, orders->share_door_fd);
    }
    return door < 0 ? error_errno(err, "start the door") : 0;
}

int crew_start(struct crew *crew, const struct crew_orders *orders, struct error *err)
{
    int lanes[WARDEN_LANE_COUNT] = {-1, -1, -1};
    int r = 0;

    *crew = (struct crew){.count = EGRESS_PLACE + 1, .egress_door_fd = -1};
    pid_t keeper = add_member(crew, KEEPER_NAME);
    if (keeper < 0)
        return error_errno(err, "start the keeper");
    if (keeper == 0) {
        keep_only(orders->site, -1);
        keeper_run(&orders->site->pool);
    }

    r = orders->site->config->mounts_host_folders ? start_door(crew, orders, err) : 0;
    for (int lane = 0; lane < WARDEN_LANE_COUNT && r == 0; lane++)
        r = start_workers(crew, orders, lane, &lanes[lane], err);
    if (r == 0)
        r = start_api(crew, orders, lanes, err);
    for (int lane = 0; lane < WARDEN_LANE_COUNT; lane++)
        close_fd(&lanes[lane]);
    return r < 0 ? r : crew_start_egress(crew, orders, err);
}

bool crew_lost_member(struct crew *crew, struct error *ret_how)
{
    bool lost = false;
    int status;

    /* As PID 1 of a container we also inherit sandboxes, so any child is reaped. */
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        for (size_t i = 0; i < crew->count; i++) {
            if (crew->members[i].pid != pid)
                continue;
            crew->members[i].pid = 0;
            if (i == EGRESS_PLACE) {
                struct error how;

                if (program_check_status(EGRESS_NAME, status, &how) < 0 && crew->egress_door_fd >= 0)
                    log_error("%s; sandboxes have no network until it has started again", how.message);
                continue;
            }
            /* The others leave cleanly when one goes, so the first unclean end is the cause. */
            if (!lost)
                error_write(ret_how, 0, "%s exited", crew->members[i].name);
            if (ret_how->code == 0)
                program_check_status(crew->members[i].name, status, ret_how);
            lost = true;
        }
    }
    return lost;
}

/* Workers leave by themselves once api is gone and their queue is empty. */
void crew_stop(struct crew *crew, enum api_stop how)
{
    int64_t kill_at_ms = clock_monotonic_ms() + (how == API_STOP_AND_PARK ? PARKING_GRACE_MS : GRACE_MS);
    struct error ignored;

    close_fd(&crew->egress_door_fd);
    for (bool first = true, any_left = true; any_left; first = false) {
        any_left = false;
        for (size_t i = 0; i < crew->count; i++) {
            const struct crew_member *member = &crew->members[i];

            if (member->pid == 0)
                continue;
            any_left = true;
            if (i == EGRESS_PLACE || text_equal(member->name, KEEPER_NAME) ||
                text_equal(member->name, DOOR_NAME) || clock_monotonic_ms() > kill_at_ms)
                kill(member->pid, SIGKILL);
            else if (member->pid == crew->api && first)
                sigqueue(member->pid, SIGTERM, (union sigval){.sival_int = how});
        }
        usleep(2000);
        crew_lost_member(crew, &ignored);
    }
}
