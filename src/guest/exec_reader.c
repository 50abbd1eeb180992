#include "guest/exec_reader.h"

#include "base/file.h"
#include "base/text.h"
#include "wire/execution.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/fanotify.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define PAGE 4096
#define TRIES_TO_SLEEP 2000
#define PATIENCE_MS 1000

/* One execve comes to the gate again for each interpreter, such as a script's shell and its loader. */
static struct last_call {
    pid_t thread;
    uint32_t fingerprint;
    dev_t device; /* of its first file */
    ino_t inode;
} last_calls[1024];

static bool read_about(pid_t thread, const char *name, struct buffer *out)
{
    char path[40];

    snprintf(path, sizeof path, "%d/%s", thread, name);
    buffer_truncate(out, 0);
    return file_read(AT_FDCWD, path, MIB, out) == 0;
}

/* Up to the end of a page, since the next may not exist. */
static ssize_t peek(pid_t thread, uintptr_t address, void *to, size_t size)
{
    size = MIN_OF(size, PAGE - address % PAGE);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is another process's. */
    return process_vm_readv(thread, &(struct iovec){to, size}, 1, &(struct iovec){(void *)address, size}, 1,
                            0);
}

static bool peek_string(pid_t thread, uintptr_t address, struct buffer *out)
{
    char piece[256];

    for (buffer_truncate(out, 0); out->size < EXECUTION_ARGUMENTS_MAX;) {
        ssize_t n = peek(thread, address + out->size, piece, sizeof piece);

        if (n <= 0)
            return false;
        buffer_add(out, piece, strnlen(piece, (size_t)n));
        if (memchr(piece, 0, (size_t)n))
            break;
    }
    return true;
}

/* `call` is the call's number and then its registers. Returns whether that was all of them. */
static bool read_arguments(pid_t thread, const char *call, struct buffer *out)
{
    _auto_buffer_ struct buffer argument = {0};
    char *rest;
    long number = strtol(call, &rest, 10);
    uintptr_t list = 0, address;

    if (number != SYS_execve && number != SYS_execveat)
        return false;
    for (int i = number == SYS_execve ? 2 : 3; i > 0; i--)
        list = strtoull(rest, &rest, 16);
    for (; list; list += sizeof address) {
        if (peek(thread, list, &address, sizeof address) != sizeof address)
            return false;
        if (!address)
            break;
        if (!peek_string(thread, address, &argument) ||
            !execution_add_argument(out, buffer_cursor(&argument)))
            return false;
    }
    return true;
}

/* The kernel shows it only once the thread has gone to sleep. */
static void read_call(pid_t thread, struct buffer *out)
{
    for (int try = 0; read_about(thread, "syscall", out) && text_after(buffer_text(out), "running") &&
                      try < TRIES_TO_SLEEP;
         try++)
        usleep(try < 10 ? 10 : 1000);
}

static void read_identity(pid_t thread, struct execution *ret)
{
    _auto_buffer_ struct buffer status = {0};
    struct cursor line, field;
    uint64_t number;

    read_about(thread, "status", &status);
    for (struct cursor rest = buffer_cursor(&status); cursor_field(&rest, '\n', &line);) {
        if (cursor_accept(&line, "Uid:\t") && cursor_field(&line, '\t', &field) &&
            text_to_u64(field, &number))
            ret->uid = (uint32_t)number;
        else if (cursor_accept(&line, "NStgid:\t")) /* The innermost is the last. */
            while (cursor_field(&line, '\t', &field) && text_to_u64(field, &number))
                ret->pid = (uint32_t)number;
    }
}

static bool is_for_interpreter(const struct fanotify_event_metadata *event, const struct buffer *call,
                               struct cursor arguments)
{
    struct last_call *last = &last_calls[(unsigned)event->pid % ARRAY_SIZE(last_calls)];
    uint32_t fingerprint = text_hash(buffer_text(call));
    struct stat st = {0};

    for (const char *argument; cursor_string(&arguments, &argument);)
        fingerprint = fingerprint * 31 + text_hash(argument);
    fstat(event->fd, &st);
    if (last->thread == event->pid && last->fingerprint == fingerprint &&
        (last->device != st.st_dev || last->inode != st.st_ino))
        return true;
    *last = (struct last_call){event->pid, fingerprint, st.st_dev, st.st_ino};
    return false;
}

static void tell(const struct fanotify_event_metadata *event, struct execution_sender *sender)
{
    _auto_buffer_ struct buffer call = {0}, arguments = {0};
    char link[40], program[PATH_MAX] = "?";
    struct execution execution = {.program = program, .uid = UINT32_MAX};

    read_call(event->pid, &call);
    execution.lacks_arguments = !read_arguments(event->pid, buffer_text(&call), &arguments);
    execution.arguments = buffer_cursor(&arguments);
    if (is_for_interpreter(event, &call, execution.arguments))
        return;
    read_identity(event->pid, &execution);
    snprintf(link, sizeof link, "self/fd/%d", event->fd);

    ssize_t size = readlink(link, program, sizeof program - 1);
    program[size > 0 ? size : 1] = '\0';
    /* A listener that is only slow loses nothing. One that is stuck holds the sandbox up once. */
    poll(&(struct pollfd){.fd = sender->fd, .events = POLLOUT}, 1, sender->missed > 0 ? 0 : PATIENCE_MS);
    execution_send(sender, &execution);
}

void exec_reader_run(int gate_fd, int out_fd, int pidfd)
{
    struct execution_sender sender = {out_fd, 0};
    struct fanotify_event_metadata event;

    for (;;) {
        struct pollfd events[] = {
            {gate_fd, POLLIN, 0}, {out_fd, sender.missed > 0 ? POLLOUT : 0, 0}, {pidfd, POLLIN, 0}};

        if ((poll(events, ARRAY_SIZE(events), -1) < 0 && errno != EINTR) || events[1].revents & ~POLLOUT ||
            events[2].revents)
            return;
        if (events[1].revents)
            execution_send(&sender, NULL);
        if (read(gate_fd, &event, sizeof event) != sizeof event || event.fd < 0)
            continue;
        tell(&event, &sender);
        /* It fails only if the caller has been killed meanwhile. */
        fd_write_all(gate_fd, &(struct fanotify_response){event.fd, FAN_ALLOW},
                     sizeof(struct fanotify_response));
        close(event.fd);
    }
}
