#include "guest/link.h"

#include "guest/agent.h"
#include "guest/call.h"
#include "guest/loop.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>

#define PAGE 4096
#define QUEUE_CONGESTED (32 * KIB)
#define WORTH_WRITING_ALONE (8 * KIB)

static uint8_t inbox[FRAME_SIZE_MAX + 2 * PAGE] __attribute__((aligned(PAGE)));
static size_t inbox_size;
static bool inbox_grew;
static struct buffer queue;
static size_t queue_written;
static bool host_present;

static void forget_host(void)
{
    calls_drop_all();
    buffer_free(&queue);
    queue_written = 0;
    host_present = false;
}

static void greet(struct cursor hello)
{
    _auto_buffer_ struct buffer reply = {0};
    struct cursor nonce;
    uint32_t version;

    if (!cursor_slice(&hello, FRAME_NONCE_SIZE, &nonce) || !cursor_u32(&hello, &version))
        return;
    forget_host();
    host_present = true;
    buffer_add_cursor(&reply, nonce);
    buffer_add_u32(&reply, MIN_OF(version, (uint32_t)CHANNEL_VERSION));
    frame_write(&queue, FRAME_HELLO, 0, 0, buffer_cursor(&reply));
}

/* Stopping just past the end of a large frame leaves little to move to the front. */
static size_t size_to_read(void)
{
    struct cursor held = cursor_of(inbox, inbox_size);
    struct frame_header header;

    if (frame_header_parse(&held, &header) < 0)
        return PAGE - inbox_size;
    return header.size + 1 - held.size + FRAME_HEADER_SIZE;
}

static bool read_frames(void)
{
    size_t wanted = size_to_read();
    ssize_t n = read(CHANNEL_FD_FROM_HOST, inbox + inbox_size, wanted);

    if (n <= 0)
        return false;
    inbox_grew |= inbox_size + (size_t)n > PAGE;

    struct cursor unread = cursor_of(inbox, inbox_size + (size_t)n);
    struct frame frame;
    int r;
    while ((r = frame_parse(&unread, &frame)) == 0) {
        if (frame.header.type == FRAME_HELLO)
            greet(frame.payload);
        else if (host_present)
            calls_receive(&frame);
    }
    inbox_size = r == -EAGAIN ? unread.size : 0;
    if (unread.data != inbox)
        memmove(inbox, unread.data, inbox_size);
    return (size_t)n == wanted;
}

void link_receive(void)
{
    if (loop_ready(CHANNEL_FD_FROM_HOST, POLLIN))
        for (int reads = 0; reads < 4 && read_frames(); reads++)
            ;
}

void link_send(uint8_t type, uint8_t kind, uint32_t call, const struct cursor *parts, size_t count)
{
    static const uint8_t trailer = FRAME_TRAILER;
    uint8_t header[FRAME_HEADER_SIZE];
    struct iovec vector[LINK_PARTS_MAX + 2] = {{header, sizeof header}};
    size_t size = 0, written = 0;

    for (size_t i = 0; i < count; i++) {
        vector[i + 1] = (struct iovec){(void *)parts[i].data, parts[i].size};
        size += parts[i].size;
    }
    vector[count + 1] = (struct iovec){(void *)&trailer, 1};
    frame_header_write((struct frame_header){type, kind, call, (uint32_t)size}, header);

    if (queue.size == 0 && size >= WORTH_WRITING_ALONE) {
        ssize_t n = writev(duties.to_host_fd, vector, (int)count + 2);

        written = n > 0 ? (size_t)n : 0;
    }
    for (size_t i = 0; i < count + 2; i++) {
        struct cursor part = cursor_of(vector[i].iov_base, vector[i].iov_len);

        written -= cursor_take(&part, written).size;
        buffer_add_cursor(&queue, part);
    }
}

static void write_queue(void)
{
    ssize_t n = write(duties.to_host_fd, queue.data + queue_written, queue.size - queue_written);

    if (n <= 0 || (queue_written += (size_t)n) < queue.size)
        return;
    if (link_is_congested())
        loop_again();
    buffer_truncate(&queue, 0);
    queue_written = 0;
}

void link_send_from_pipe(uint8_t kind, uint32_t call, int pipe_fd, size_t size)
{
    uint8_t header[FRAME_HEADER_SIZE];

    frame_header_write((struct frame_header){FRAME_DATA, kind, call, (uint32_t)size}, header);
    buffer_add(&queue, header, sizeof header);
    write_queue();

    ssize_t moved =
        queue.size == 0 ? splice(pipe_fd, NULL, duties.to_host_fd, NULL, size, SPLICE_F_NONBLOCK) : 0;
    for (size -= moved > 0 ? (size_t)moved : 0; size > 0; size -= (size_t)moved) {
        if ((moved = read(pipe_fd, buffer_reserve(&queue, size), size)) <= 0)
            abort(); /* The pipe is ours alone, and holds them. */
        buffer_commit(&queue, (size_t)moved);
    }
    buffer_add_u8(&queue, FRAME_TRAILER);
}

bool link_is_congested(void)
{
    return queue.size >= QUEUE_CONGESTED;
}

static void shrink_when_idle(void)
{
    if (calls_active() || queue.size > 0 || inbox_size > 0)
        return;
    if (queue.capacity > PAGE)
        buffer_free(&queue);
    if (inbox_grew)
        madvise(inbox + PAGE, sizeof inbox / PAGE * PAGE - PAGE, MADV_DONTNEED);
    inbox_grew = false;
}

void link_flush(void)
{
    if (queue.size > 0)
        write_queue();
    /* With nobody reading, commands must not stall on their listeners. */
    if (host_present && loop_ready(duties.to_host_fd, 0)) {
        struct pollfd now = {.fd = duties.to_host_fd};

        if (poll(&now, 1, 0) > 0) {
            forget_host();
            loop_again();
        }
    }
    if (queue.size > 0)
        loop_ready(duties.to_host_fd, POLLOUT);
    shrink_when_idle();
}
