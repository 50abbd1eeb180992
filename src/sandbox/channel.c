#include "sandbox/channel_private.h"

#include "base/memory.h"
#include "sandbox/watchdog.h"

#include <event2/event.h>
#include <fcntl.h>
#include <sys/uio.h>

#define READS_PER_TURN 4
/* Only a guest that sends and never reads gets here, by the credit that piles up for it. */
#define BACKLOG_MAX (4 * FRAME_SIZE_MAX)

static void lose(struct channel *channel, const char *why)
{
    channel->lost = true;
    event_del(channel->readable);
    event_del(channel->writable);
    channel->on_lost(channel->argument, why);
    channel_cut_calls(channel);
}

static void on_writable(evutil_socket_t fd, short what, void *argument)
{
    struct channel *channel = argument;
    struct buffer *backlog = &channel->backlog;
    watchdog_guard(channel->sandbox_id);
    ssize_t n = write(fd, backlog->data + channel->backlog_written, backlog->size - channel->backlog_written);
    watchdog_relax();

    if (n < 0 && errno != EAGAIN) {
        lose(channel, "its agent has exited");
        return;
    }
    if (n < 0 || (channel->backlog_written += (size_t)n) < backlog->size)
        return;

    buffer_free(backlog);
    channel->backlog_written = 0;
    event_del(channel->writable);
    list_for_each (struct guest_call, call, &channel->calls, link)
        waiters_wake(&call->changed);
}

static void write_parts(struct channel *channel, const struct iovec *parts, int count, bool lend)
{
    bool was_empty = channel->backlog.size == 0;
    watchdog_guard(channel->sandbox_id);
    ssize_t n = was_empty && lend ? vmsplice(channel->write_fd, parts, (size_t)count, SPLICE_F_NONBLOCK) : 0;

    if (was_empty && n <= 0)
        n = writev(channel->write_fd, parts, count);
    watchdog_relax();

    size_t written = n > 0 ? (size_t)n : 0;

    for (int i = 0; i < count; i++) {
        struct cursor part = cursor_of(parts[i].iov_base, parts[i].iov_len);

        written -= cursor_take(&part, written).size;
        buffer_add_cursor(&channel->backlog, part);
    }
    if (was_empty && channel->backlog.size > 0)
        event_add(channel->writable, NULL);
}

static void greet(struct channel *channel, bool with_padding)
{
    static uint8_t padding[FRAME_SIZE_MAX]; /* never written, so it takes no memory */
    _auto_buffer_ struct buffer hello = {0}, frame = {0};

    channel->greeted = true;
    buffer_add(&hello, channel->inbound.nonce, FRAME_NONCE_SIZE);
    buffer_add_u32(&hello, CHANNEL_VERSION);
    frame_write(&frame, FRAME_HELLO, 0, 0, buffer_cursor(&hello));
    write_parts(channel,
                (struct iovec[]){{padding, with_padding ? sizeof padding : 0}, {frame.data, frame.size}}, 2,
                false);
}

void channel_send(struct channel *channel, struct frame_header header, struct cursor payload)
{
    uint8_t start[FRAME_HEADER_SIZE], trailer = FRAME_TRAILER;

    if (channel->lost)
        return;
    /* Put off until now, so that a restart does not wake every idle sandbox. */
    if (!channel->greeted)
        greet(channel, true);
    header.size = (uint32_t)payload.size;
    frame_header_write(header, start);
    write_parts(channel,
                (struct iovec[]){{start, sizeof start}, {(void *)payload.data, payload.size}, {&trailer, 1}},
                3, false);
}

void channel_lend(struct channel *channel, struct cursor frames)
{
    write_parts(channel, &(struct iovec){(void *)frames.data, frames.size}, 1, true);
}

static bool accept_frame(struct channel *channel, struct inbound_frame *frame)
{
    uint32_t version = 0;

    if (frame->header.type != FRAME_HELLO)
        return guest_calls_deliver(channel, frame);

    struct cursor payload = inbound_payload(frame);
    cursor_u32(&payload, &version);
    free(frame);
    return version >= CHANNEL_VERSION_OLDEST && version <= CHANNEL_VERSION;
}

/* Returns 1 if there may be more to read. */
static int read_frames(struct channel *channel)
{
    static uint8_t scratch[4 * KIB];
    struct inbound_frame *frame;
    uint8_t *room;
    size_t room_size = inbound_room(&channel->inbound, &room);
    int r;

    watchdog_guard(channel->sandbox_id);
    ssize_t n = readv(channel->read_fd, (struct iovec[]){{room, room_size}, {scratch, sizeof scratch}}, 2);
    watchdog_relax();

    if (n <= 0)
        return n < 0 && errno == EAGAIN ? 0 : -EPIPE;

    size_t in_room = MIN_OF((size_t)n, room_size);
    struct cursor rest = cursor_of(scratch, (size_t)n - in_room);
    inbound_filled(&channel->inbound, in_room);
    while ((r = inbound_next(&channel->inbound, &rest, &frame)) > 0)
        if (!accept_frame(channel, frame))
            return -EBADMSG;
    return r < 0 ? r : (size_t)n == room_size + sizeof scratch;
}

static void on_readable(evutil_socket_t fd, short what, void *argument)
{
    struct channel *channel = argument;
    int r = 1;

    for (int i = 0; i < READS_PER_TURN && r > 0; i++)
        r = read_frames(channel);
    if (r == -EPIPE)
        lose(channel, "its agent has exited");
    else if (r < 0 || channel->backlog.size > BACKLOG_MAX)
        lose(channel, "its agent broke the protocol");
    else if (!channel->greeted)
        greet(channel,
              true); /* It is still serving our predecessor's calls, and they hold its commands up. */
}

struct channel *channel_new(const char *sandbox_id, int read_fd, int write_fd, enum channel_past past,
                            void (*on_lost)(void *argument, const char *why), void *argument)
{
    struct channel *channel = xmalloc(sizeof *channel);

    *channel = (struct channel){
        .sandbox_id = sandbox_id,
        .read_fd = read_fd,
        .write_fd = write_fd,
        .readable = event_new(fiber_events(), read_fd, EV_READ | EV_PERSIST, on_readable, channel),
        .writable = event_new(fiber_events(), write_fd, EV_WRITE | EV_PERSIST, on_writable, channel),
        .on_lost = on_lost,
        .argument = argument,
    };
    if (!channel->readable || !channel->writable || event_add(channel->readable, NULL) < 0)
        abort();
    inbound_init(&channel->inbound);
    list_init(&channel->calls);
    if (past != CHANNEL_OF_PREDECESSOR)
        greet(channel, past == CHANNEL_RESTORED);
    return channel;
}

bool channel_is_busy(const struct channel *channel)
{
    return channel && channel->call_count > 0;
}

void channel_free(struct channel **pointer)
{
    struct channel *channel = take_pointer(pointer);

    if (!channel)
        return;
    channel->lost = true;
    channel_cut_calls(channel);
    event_free(channel->readable);
    event_free(channel->writable);
    watchdog_guard(channel->sandbox_id);
    close(channel->read_fd);
    close(channel->write_fd);
    watchdog_relax();
    inbound_free(&channel->inbound);
    buffer_free(&channel->backlog);
    free(channel);
}
