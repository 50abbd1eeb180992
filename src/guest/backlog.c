#include "guest/backlog.h"

#include "guest/loop.h"

void backlog_add(struct backlog *backlog, struct cursor payload)
{
    buffer_add_cursor(&backlog->bytes, payload);
    backlog->unreturned_credit += frame_cost(payload.size);
}

int backlog_write(struct backlog *backlog, struct call *call, int fd)
{
    if (backlog->bytes.size > 0) {
        ssize_t n = write(fd, backlog->bytes.data, backlog->bytes.size);

        if (n < 0 && errno != EAGAIN)
            return -errno;
        if (n > 0)
            buffer_drop_front(&backlog->bytes, (size_t)n);
    }
    call_consume(call, backlog->unreturned_credit - backlog->bytes.size);
    backlog->unreturned_credit = backlog->bytes.size;
    if (backlog->bytes.size == 0)
        return 1;
    loop_ready(fd, POLLOUT);
    return 0;
}

void backlog_free(struct backlog *backlog)
{
    buffer_free(&backlog->bytes);
}
