#include "warden/tiers/jail/requests.h"

#include "base/file.h"
#include "base/text.h"
#include "warden/stage.h"
#include "warden/tiers/common/details.h"
#include "warden/tiers/common/first_process.h"
#include "warden/tiers/common/images.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* A monitor ends a guest that hangs, so these are for a monitor that does. */
#define QUICK_MS 10000
#define SLOW_MS 900000

static int await_answer(int answer_fd, int pidfd, int timeout_ms, struct error *err)
{
    struct pollfd events[] = {{.fd = answer_fd, .events = POLLIN}, {.fd = pidfd, .events = POLLIN}};
    _auto_buffer_ struct buffer text = {0};
    struct error answer;

    if (TEMP_FAILURE_RETRY(poll(events, ARRAY_SIZE(events), timeout_ms)) <= 0)
        return error_set(err, -ETIMEDOUT, "the sandbox's monitor does not answer: kill the sandbox");
    if (message_receive(answer_fd, &answer, sizeof answer, NULL, 0) < 0)
        return error_set(err, -EGUESTENDED, "its monitor was ended");
    if (answer.code == 0)
        return 0;
    text_add_printable(&text, cursor_of(answer.message, strnlen(answer.message, sizeof answer.message)));
    return error_set(err, answer.code == -EGUESTENDED || answer.code == -ENOSPC ? answer.code : -EIO, "%s",
                     buffer_text(&text));
}

static int ask(const struct record *record, enum monitor_request request, int folder_fd, struct error *err)
{
    _auto_close_ int pidfd = first_process_open(record, err);
    int ends[2];

    if (pidfd < 0)
        return pidfd;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return error_errno(err, "make a socket");

    _auto_close_ int answer_fd = ends[0], its_end = ends[1];
    _auto_close_ int door = (int)syscall(SYS_pidfd_getfd, pidfd, MONITOR_FD_DOOR, 0);
    if (door < 0 || fd_set_nonblocking(door) < 0 ||
        message_send(door, &(uint8_t){request}, 1, (int[]){its_end, folder_fd}, folder_fd < 0 ? 1 : 2) < 0)
        return error_set(err, -EGUESTENDED, "its monitor was ended");
    close_fd(&its_end);
    return await_answer(answer_fd, pidfd,
                        request == MONITOR_WAKE || request == MONITOR_EXPLAIN ? QUICK_MS : SLOW_MS, err);
}

int monitor_ask_by_id(const struct site *site, const char *id, enum monitor_request request,
                      struct error *err)
{
    _auto_(record_free) struct record record = {0};

    return record_read(site, id, &record, err) ?: ask(&record, request, -1, err);
}

/* A guest that has ended is found out by its channel, and a monitor that is busy wakes it when it is done. */
int jail_set_frozen(const struct site *site, const struct record *record, bool frozen, struct error *err)
{
    if (first_process_set_frozen(site, record, frozen, err) < 0)
        return err->code;
    if (!frozen)
        ask(record, MONITOR_WAKE, -1, err);
    return 0;
}

int jail_watch_execs(const struct record *record, const struct launch *launch, int out_fd, struct error *err)
{
    return ask(record, MONITOR_WATCH_EXECS, out_fd, err);
}

/* It must run to do it, and is frozen afterwards. */
static int ask_thawed(const struct site *site, const struct record *record, enum monitor_request request,
                      int folder_fd, struct error *err)
{
    struct error freezing;
    int r = first_process_set_frozen(site, record, false, err) ?: ask(record, request, folder_fd, err);

    if (first_process_set_frozen(site, record, true, &freezing) < 0 && r == 0)
        *err = freezing, r = freezing.code;
    return r;
}

int jail_flush(const struct site *site, const struct record *record, struct error *err)
{
    return ask_thawed(site, record, MONITOR_HOLD, -1, err);
}

int jail_save(const struct site *site, const struct record *record, const char *folder, json_t *details,
              struct error *err)
{
    const uid_t owner = details_decode(record->details).first_uid;
    _auto_close_ int lock = record_lock(site, record->id);
    _auto_close_ int folder_fd = mount_of(folder, true);
    _auto_json_ json_t *held = details;

    if (folder_fd < 0 || chown(folder, owner, owner) < 0)
        return error_errno(err, "lend the jail a folder for its memory");

    int r = ask_thawed(site, record, MONITOR_SAVE, folder_fd, err);
    if (r == -ENOSPC)
        return error_set(err, r, "the storage pool is full: delete some snapshots, or free disk space");
    return r < 0 ? (err->code = -ENOTRECOVERABLE) : images_finish(folder, take_pointer(&held), err);
}

int jail_explain(const struct site *site, const struct record *record, struct error *err)
{
    struct usage usage = {0};

    if (cgroup_measure(record_cgroup(site, record), &usage, err) == 0 && usage.out_of_memory_kills > 0)
        return error_set(err, -EGUESTENDED,
                         "it ran out of memory: raise hutch.memory_mb, unless it was the host that ran out");
    return first_process_set_frozen(site, record, false, err) ?: ask(record, MONITOR_EXPLAIN, -1, err);
}

int jail_restore_failed(struct error *err)
{
    return err->code == -EGUESTENDED || err->code == -EIO ? (err->code = -ENOTRECOVERABLE) : err->code;
}
