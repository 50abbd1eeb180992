#include "guest/side/side_link.h"

#include "base/file.h"
#include "guest/loop.h"

#define READ_SIZE (128 * KIB)
#define CONGESTED (256 * KIB)
#define UNSENT_MAX (8 * MIB)

static int link_fd = -1;
static struct buffer unread, unsent, waiting, awaited;
static bool is_quiet;

void side_open(int fd)
{
    link_fd = fd;
    buffer_free(&unread);
    fd_set_nonblocking(fd);
}

void side_take_over(uint32_t serial)
{
    add_padding(&unsent);
    frame_write(&awaited, SIDE_DONE, 0, serial, (struct cursor){0});
}

/* Returns whether frames follow. */
static bool skip_to_awaited(struct cursor *rest)
{
    struct cursor skipped;

    if (awaited.size == 0 || cursor_until(rest, buffer_cursor(&awaited), &skipped)) {
        buffer_free(&awaited);
        return true;
    }
    cursor_skip(rest, rest->size - MIN_OF(rest->size, awaited.size));
    return false;
}

void side_send(uint8_t type, uint8_t kind, uint32_t call, struct cursor payload)
{
    frame_write(is_quiet ? &waiting : &unsent, type, kind, call, payload);
}

bool side_is_congested(void)
{
    return is_quiet || unsent.size >= CONGESTED;
}

void side_fall_quiet(void)
{
    is_quiet = true;
}

void side_speak_again(bool forget_what_waits)
{
    if (!forget_what_waits)
        buffer_add_cursor(&unsent, buffer_cursor(&waiting));
    buffer_free(&waiting);
    is_quiet = false;
}

int side_receive(bool (*take)(const struct frame *frame))
{
    struct frame frame;
    int r = -EAGAIN;

    if (!loop_ready(link_fd, POLLIN))
        return 0;

    ssize_t n = read(link_fd, buffer_reserve(&unread, READ_SIZE), READ_SIZE);
    if (n <= 0)
        return n < 0 && errno == EAGAIN ? 0 : -EPIPE;
    buffer_commit(&unread, (size_t)n);

    struct cursor rest = buffer_cursor(&unread);
    while (skip_to_awaited(&rest) && (r = frame_parse(&rest, &frame)) == 0)
        if (!take(&frame))
            return -EBADMSG;
    buffer_drop_front(&unread, unread.size - rest.size);
    return r == -EAGAIN ? 0 : -EBADMSG;
}

int side_flush(void)
{
    bool was_congested = side_is_congested();
    ssize_t n = unsent.size > 0 ? write(link_fd, unsent.data, unsent.size) : 0;

    if (n > 0)
        buffer_drop_front(&unsent, (size_t)n);
    if (unsent.size > 0)
        loop_ready(link_fd, POLLOUT);
    if (was_congested && !side_is_congested())
        loop_again();
    return unsent.size + waiting.size > UNSENT_MAX ? -ENOBUFS : 0;
}
