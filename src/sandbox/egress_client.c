#include "sandbox/egress_client.h"

#include "audit/export/post.h"
#include "base/text.h"
#include "sandbox/decisions.h"
#include "sandbox/held_traffic.h"
#include "sandbox/tripwires.h"

#define SYNC_MS 10000

static struct socket *door;
static void (*send_first)(void);
static void (*resend_all)(void *);
static struct egress_link current;
static unsigned generation;
static json_int_t last_asked, last_synced;
static struct waiters progress = WAITERS_INIT(progress);

static int take_link(void)
{
    char byte;
    int fds[2], r;

    while ((r = message_receive(door->fd, &byte, 1, fds, 2)) == -EAGAIN)
        waiters_wait_always(&door->readable);
    if (r < 0 || fds[1] < 0) {
        close_fd(&fds[0]);
        return r ?: -EMFILE;
    }
    egress_link_open(&current, fds[0]);
    post_take_link(fds[1]);
    generation++;
    send_first();
    return 0;
}

static void read_link(void)
{
    for (;;) {
        _auto_json_ json_t *message = NULL;
        struct error err;

        if (egress_link_receive(&current, &message, NULL, &err) < 0)
            return;

        const char *operation = json_get_text(message, "op");
        if (text_equal(operation, "report")) {
            decisions_take_report(message);
        } else if (text_equal(operation, "ask")) {
            held_traffic_add(message);
        } else if (text_equal(operation, "withdraw")) {
            held_traffic_withdraw(message);
        } else if (text_equal(operation, "trip")) {
            tripwires_take_trip(message);
        } else {
            last_synced = MIN_OF(last_asked, json_integer_value(json_object_get(message, "serial")));
            waiters_wake(&progress);
        }
    }
}

static void keep_link(void *unused)
{
    for (;;) {
        read_link();
        held_traffic_withdraw_all();
        egress_link_close(&current);
        last_synced = last_asked;
        waiters_wake(&progress);

        int r;
        while ((r = take_link()) == -EMFILE)
            log_error("cannot reach the new egress: raise the server's limit of open files");
        if (r < 0)
            return;
        fiber_spawn(resend_all, NULL);
    }
}

int egress_connect(int door_fd, void (*greet)(void), void (*on_new_link)(void *), struct error *err)
{
    door = socket_new(door_fd);
    send_first = greet;
    resend_all = on_new_link;

    int r = take_link();
    if (r < 0)
        return error_system(err, r, "get the link to egress");
    fiber_spawn(keep_link, NULL);
    return 0;
}

unsigned egress_generation(void)
{
    return generation;
}

void egress_send(json_t *message, struct capture *capture)
{
    if (current.socket)
        egress_link_send(&current, message, capture);
    else
        json_decref(message);
}

int egress_sync(const char *sandbox_id, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(SYNC_MS);
    int r = 0;

    if (!current.writer.fiber)
        return 0;

    json_int_t serial = ++last_asked;
    egress_send(json_pack("{ss so sI}", "op", "sync", "id", json_text(sandbox_id), "serial", serial), NULL);
    while (last_synced < serial && r == 0)
        r = waiters_wait(&progress);
    return r < 0 ? error_system(err, r, "hear from egress") : 0;
}
