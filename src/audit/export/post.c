#include "audit/export/post.h"

#include "base/export_config.h"
#include "base/file.h"
#include "base/socket.h"

static struct socket *current; /* NULL while there is no egress */
static uint64_t generation, last_serial;
static struct delivery deliveries[RECEIVERS_MAX];
static struct waiters changed = WAITERS_INIT(changed);
static struct lock writing = LOCK_INIT(writing);

static void switch_to(struct socket *socket)
{
    current = socket;
    generation++;
    waiters_wake(&changed);
}

static void read_deliveries(void *argument)
{
    struct socket *socket = argument;
    struct delivery delivery;

    while (stream_read_exactly(&socket->stream, &delivery, sizeof delivery) == 0 &&
           delivery.receiver < RECEIVERS_MAX) {
        delivery.failure.message[ERROR_MESSAGE_SIZE - 1] = '\0';
        if (socket == current)
            deliveries[delivery.receiver] = delivery;
        waiters_wake(&changed);
    }
    if (socket == current)
        switch_to(NULL);
    shutdown(socket->fd, SHUT_RDWR);

    _auto_lock_ struct lock *turn = lock_take(&writing);
    socket_free(&socket);
}

void post_take_link(int fd)
{
    fd_set_nonblocking(fd);
    switch_to(socket_new(fd));
    fiber_spawn(read_deliveries, current);
}

static int write_parcel(const struct parcel *parcel, struct cursor body, uint64_t *ret_generation)
{
    _auto_lock_ struct lock *turn = lock_take(&writing);
    const struct cursor parts[] = {cursor_of(parcel, sizeof *parcel), body};
    struct socket *socket = current;

    *ret_generation = generation;
    if (!socket)
        return -EPIPE;

    int r = stream_write_parts(&socket->stream, parts, ARRAY_SIZE(parts));
    /* The next parcel must not pass for the rest of this one. */
    if (r < 0)
        shutdown(socket->fd, SHUT_WR);
    return r;
}

int post_parcel(struct parcel parcel, struct cursor body, struct delivery *ret, struct error *err)
{
    const struct delivery *delivery = &deliveries[parcel.receiver];
    uint64_t sent_in;

    parcel.serial = ++last_serial;
    parcel.size = (uint32_t)body.size;

    int r = write_parcel(&parcel, body, &sent_in);
    while (r == 0 && delivery->serial != parcel.serial)
        r = generation == sent_in ? waiters_wait(&changed) : -EPIPE;
    if (r < 0)
        return error_system(err, r, "hear from egress");
    *ret = *delivery;
    return ret->status ? 0 : error_set(err, -EIO, "%s", ret->failure.message);
}
