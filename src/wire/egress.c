#include "wire/egress.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "wire/warden.h"

#define MESSAGE_SIZE_MAX (16 * MIB)

struct queued {
    struct list link;
    struct buffer text;
    struct capture capture;
};

static const char *const cause_names[] = {"",        "not_allowed", "read_only",  "deny_out", "ceiling",
                                          "private", "unapproved",  "rule",       "mismatch", "secret",
                                          "limit",   "unsupported", "unreachable"};

const char *cause_name(enum cause cause)
{
    return cause_names[cause];
}

bool cause_parse(const char *name, enum cause *ret)
{
    for (size_t i = 0; i < ARRAY_SIZE(cause_names); i++) {
        if (text_equal(name, cause_names[i])) {
            *ret = (enum cause)i;
            return true;
        }
    }
    return false;
}

static void drop_first(struct egress_link *link)
{
    struct queued *queued = container_of(list_pop(&link->queue), struct queued, link);

    link->queued_bytes -= queued->text.size;
    buffer_free(&queued->text);
    capture_close(&queued->capture);
    free(queued);
}

/* The length is written by itself, so that it arrives whole and with the descriptors. */
static int write_message(struct socket *socket, const struct queued *queued)
{
    uint32_t size = (uint32_t)queued->text.size;
    size_t fd_count = queued->capture.fds[0] >= 0 ? CAPTURE_FD_COUNT : 0;
    int r;

    while ((r = message_send(socket->fd, &size, sizeof size, queued->capture.fds, fd_count)) == -EAGAIN)
        if ((r = waiters_wait(&socket->writable)) < 0)
            break;
    return r < 0 ? r : stream_write(&socket->stream, buffer_cursor(&queued->text));
}

static void write_queue(void *argument)
{
    struct egress_link *link = argument;

    while (!list_empty(&link->queue) || waiters_wait(&link->queue_changed) == 0) {
        if (write_message(link->socket, container_of(link->queue.next, struct queued, link)) < 0)
            break;
        drop_first(link);
    }
    shutdown(link->socket->fd, SHUT_RDWR);
}

void egress_link_open(struct egress_link *link, int fd)
{
    fd_set_nonblocking(fd);
    *link = (struct egress_link){.socket = socket_new(fd)};
    list_init(&link->queue);
    waiters_init(&link->queue_changed);
    task_start(&link->writer, write_queue, link);
}

void egress_link_close(struct egress_link *link)
{
    task_stop(&link->writer);
    while (!list_empty(&link->queue))
        drop_first(link);
    socket_free(&link->socket);
}

void egress_link_send(struct egress_link *link, json_t *message, struct capture *capture)
{
    struct queued *queued = xcalloc(1, sizeof *queued);

    json_write(&queued->text, message);
    json_decref(message);
    queued->capture = capture ? capture_take(capture) : CAPTURE_NONE;
    link->queued_bytes += queued->text.size;
    list_append(&link->queue, &queued->link);
    waiters_wake(&link->queue_changed);
}

int egress_link_receive(struct egress_link *link, json_t **ret, struct capture *ret_capture,
                        struct error *err)
{
    struct socket *socket = link->socket;
    _auto_buffer_ struct buffer text = {0};
    uint32_t size;
    int r;

    while ((r = message_receive(socket->fd, &size, sizeof size, ret_capture ? ret_capture->fds : NULL,
                                ret_capture ? CAPTURE_FD_COUNT : 0)) == -EAGAIN)
        if ((r = waiters_wait(&socket->readable)) < 0)
            break;
    if (r == 0 && size > MESSAGE_SIZE_MAX)
        r = -EMSGSIZE;
    if (r == 0 && (r = stream_read_exactly(&socket->stream, buffer_reserve(&text, size), size)) == 0)
        buffer_commit(&text, size);
    return r < 0 ? error_system(err, r, "read the link between api and egress")
                 : json_parse(buffer_cursor(&text), ret, err);
}
