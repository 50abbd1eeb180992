#include "cli/client/console.h"

#include "base/thread.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define READ_SIZE (128 * KIB)

/* Owns its bytes, since the thread goes on when the fiber that waits for it is cancelled. */
struct direction {
    struct thread *thread;
    struct job job;
    bool busy;
    int fd;
    struct buffer bytes;
    int result;
};

static struct direction input = {.fd = STDIN_FILENO}, output;

/* Whoever shares the descriptor may have made it non-blocking. */
static bool should_try_again(int fd, short events)
{
    if (errno == EAGAIN)
        return poll(&(struct pollfd){.fd = fd, .events = events}, 1, -1) >= 0 || errno == EINTR;
    return errno == EINTR;
}

static void read_some(void *argument)
{
    ssize_t n;

    buffer_truncate(&input.bytes, 0);
    do
        n = read(input.fd, buffer_reserve(&input.bytes, READ_SIZE), READ_SIZE);
    while (n < 0 && should_try_again(input.fd, POLLIN));

    /* A terminal says EIO to a background job, and once it has hung up. */
    input.result = n >= 0 || (errno == EIO && tcgetpgrp(input.fd) != -1) ? 0 : -errno;
    buffer_commit(&input.bytes, n > 0 ? (size_t)n : 0);
}

static void write_all(void *argument)
{
    output.result = 0;
    for (struct cursor rest = buffer_cursor(&output.bytes); rest.size > 0 && output.result == 0;) {
        ssize_t n = write(output.fd, rest.data, rest.size);

        if (n >= 0)
            cursor_skip(&rest, (size_t)n);
        else if (!should_try_again(output.fd, POLLOUT))
            output.result = -errno;
    }
}

static int begin(struct direction *direction, void (*function)(void *), struct error *err)
{
    int r = direction->thread ? 0 : thread_start(&direction->thread, err);

    if (r < 0)
        return r;
    direction->busy = true;
    thread_submit(direction->thread, &direction->job, function, NULL);
    return 0;
}

static int finish(struct direction *direction)
{
    while (direction->busy && !direction->job.done) {
        int r = waiters_wait(&direction->job.waiters);

        if (r < 0)
            return r;
    }
    direction->busy = false;
    return direction->result;
}

int console_read(struct cursor *ret, struct error *err)
{
    int r = input.busy ? 0 : begin(&input, read_some, err);

    if (r < 0)
        return r;
    if ((r = finish(&input)) < 0)
        return error_system(err, r, "read standard input");
    *ret = buffer_cursor(&input.bytes);
    return ret->size > 0;
}

bool console_has_no_input(void)
{
    struct stat st;

    return fstat(STDIN_FILENO, &st) == 0 && S_ISCHR(st.st_mode) && st.st_rdev == makedev(1, 3);
}

int console_write(int fd, struct cursor bytes, struct error *err)
{
    int r = finish(&output);

    if (r == 0 && bytes.size > 0) {
        output.fd = fd;
        buffer_truncate(&output.bytes, 0);
        buffer_add_cursor(&output.bytes, bytes);
        if ((r = begin(&output, write_all, err)) < 0)
            return r;
        r = finish(&output);
    }
    return r < 0 ? error_system(err, r, "write to standard %s", fd == STDOUT_FILENO ? "output" : "error") : 0;
}

int console_write_json(json_t *value, struct error *err)
{
    _auto_free_ char *text =
        json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(JSON_REAL_DIGITS));
    _auto_buffer_ struct buffer line = {0};

    json_decref(value);
    if (!text)
        return error_set(err, -EINVAL, "cannot print the server's reply as JSON");
    buffer_printf(&line, "%s\n", text);
    return console_write(STDOUT_FILENO, buffer_cursor(&line), err);
}

bool console_reader_left(void)
{
    return !output.busy && output.result == -EPIPE;
}
