#include "egress/courier.h"

#include "audit/export/otlp.h"
#include "audit/export/webhook.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "egress/proxy.h"
#include "egress/resolver.h"
#include "http/reader.h"
#include "http/writer.h"
#include "wire/courier.h"

#define ONE_OF_SEVERAL_MS 3000
#define REPLY_SIZE_MAX (64 * KIB)

/* The connection to one receiver, which is kept for the next parcel. */
struct line {
    const struct receiver *receiver;
    struct stream *stream;
    struct http_reader reader;
    struct parcel parcel;
    struct buffer body;
    bool is_busy;
};

static const struct egress *egress;
static struct socket *link_to_api;
static struct line lines[RECEIVERS_MAX];

/* The operator chose the address, so no policy judges it, and it opens nothing to a sandbox. */
static int dial(const struct address *to, struct stream **ret, struct error *err)
{
    const struct attempt attempt = attempt_on(to, USE_FULL);
    struct addresses addresses = {.ips = {attempt.ip}, .count = 1};
    int first_failure = 0;

    if (attempt.name && resolver_find(attempt.name, false, &addresses, err) < 0)
        return err->code;
    for (size_t i = 0; i < addresses.count; i++) {
        _auto_(fiber_restore_deadline) int64_t outer =
            fiber_limit_time(i + 1 < addresses.count ? ONE_OF_SEVERAL_MS : INT32_MAX);
        struct sockaddr_storage address;
        socklen_t size = ip_to_sockaddr(&addresses.ips[i], to->port, &address);
        struct socket *socket;
        int r = socket_connect_to((struct sockaddr *)&address, size, &socket);

        if (r == 0) {
            socket_keep_alive(socket->fd);
            *ret = &socket->stream;
            return 0;
        }
        first_failure = first_failure ?: r;
    }
    return error_system(err, first_failure, "connect to %s port %u", to->host, to->port);
}

static int dial_through_proxy(const struct address *to, struct stream **ret, struct error *err)
{
    const struct proxy *proxy = &egress->handover->config.egress.upstream_proxy;

    if (dial(&proxy->address, ret, err) < 0 ||
        (proxy->address.tls && tls_connect(egress->roots, proxy->address.host, ret, err) < 0)) {
        error_prepend(err, "egress.upstream_proxy");
        return err->code;
    }
    return proxy_open_tunnel(proxy, to, *ret, err);
}

static int open_line(struct line *line, struct error *err)
{
    _auto_(stream_free) struct stream *stream = NULL;
    struct address to = line->receiver->address;

    to.port = address_port(&to);

    const struct attempt attempt = attempt_on(&to, USE_FULL);
    if ((egress_uses_proxy_for(egress, &attempt) ? dial_through_proxy : dial)(&to, &stream, err) < 0 ||
        (to.tls && tls_connect(egress->roots, to.host, &stream, err) < 0))
        return err->code;
    line->stream = take_pointer(&stream);
    http_reader_init(&line->reader, line->stream, HTTP_RESPONSE);
    return 0;
}

static void close_line(struct line *line)
{
    http_reader_free(&line->reader);
    stream_free(&line->stream);
}

static bool is_webhook(const struct line *line)
{
    return line->parcel.receiver >= RECEIVER_FIRST_WEBHOOK;
}

static int write_request(struct line *line)
{
    const struct receiver *receiver = line->receiver;
    _auto_(http_writer_free) struct http_writer writer = {.stream = line->stream};
    struct cursor headers = cursor_of(receiver->secret.headers, receiver->secret.headers_size);
    char authority[AUTHORITY_SIZE];

    buffer_printf(&writer.head, "POST %s HTTP/1.1\r\n", receiver->secret.path);
    http_write_field(&writer.head, "Host", address_format(&receiver->address, authority));
    http_write_field(&writer.head, "User-Agent", "hutch/" HUTCH_VERSION);
    http_write_field(&writer.head, "Content-Type", is_webhook(line) ? "application/json" : OTLP_MEDIA_TYPE);
    for (struct http_field field; http_next_field(&headers, &field);)
        http_write_field(&writer.head, field.name, field.value);
    if (is_webhook(line))
        webhook_sign(receiver->secret.keys, line->parcel.id, clock_unix_ms() / 1000,
                     buffer_cursor(&line->body), &writer.head);
    http_writer_end_head(&writer, (int64_t)line->body.size, false);
    return http_write_last(&writer, buffer_cursor(&line->body));
}

/* Nothing of it but numbers is passed on, since a receiver may quote the headers that it was sent. */
static int read_reply(struct line *line, struct delivery *ret, struct error *err)
{
    _auto_(http_head_free) struct http_head reply = {0};
    _auto_buffer_ struct buffer body = {0};
    struct cursor piece;

    if (http_read_final_head(&line->reader, false, &reply, err) < 0)
        return err->code == -EBADMSG ? error_set(err, -EBADMSG, "its reply is not valid HTTP/1.1")
                                     : err->code;
    ret->status = reply.status;
    text_to_u64(cursor_of_string(http_header(&reply, "Retry-After") ?: ""), &ret->retry_after_s);

    /* The status stands, whatever becomes of the body. */
    while (body.size < REPLY_SIZE_MAX && http_read_body(&line->reader, &piece, err) > 0)
        buffer_add_cursor(&body, piece);
    if (!is_webhook(line) && reply.status / 100 == 2 && http_has_media_type(&reply, OTLP_MEDIA_TYPE))
        ret->rejected = otlp_count_rejected(buffer_cursor(&body));
    if (!reply.keep_alive || reply.status == 101 || !http_body_is_read(&line->reader))
        close_line(line);
    return 0;
}

static int exchange(struct line *line, struct delivery *ret, struct error *err)
{
    if (!line->stream && open_line(line, err) < 0)
        return err->code;

    /* One that finds a body too large says so, and closes, while it is still being written. */
    int written = write_request(line), r = read_reply(line, ret, err);
    if (written < 0 || r < 0)
        close_line(line);
    return r;
}

static int post(struct line *line, struct delivery *ret, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time((int64_t)line->receiver->timeout_ms);
    bool was_kept = line->stream != NULL;
    int r = exchange(line, ret, err);

    /* The receiver may have closed it while it was idle. */
    return r < 0 && r != -ETIMEDOUT && was_kept ? exchange(line, ret, err) : r;
}

static void carry(void *argument)
{
    static struct lock writing = LOCK_INIT(writing);
    struct line *line = argument;
    struct delivery delivery = {.serial = line->parcel.serial, .receiver = line->parcel.receiver};
    struct error err;

    if (post(line, &delivery, &err) < 0)
        error_write(&delivery.failure, err.code, "%s", err.message);
    buffer_free(&line->body);
    line->is_busy = false;

    _auto_lock_ struct lock *turn = lock_take(&writing);
    stream_write(&link_to_api->stream, cursor_of(&delivery, sizeof delivery));
}

static int take_parcel(void)
{
    struct parcel parcel;
    int r = stream_read_exactly(&link_to_api->stream, &parcel, sizeof parcel);

    if (r < 0)
        return r;
    parcel.id[sizeof parcel.id - 1] = '\0';
    if (parcel.receiver >= RECEIVERS_MAX || parcel.size > PARCEL_SIZE_MAX)
        return -EBADMSG;

    struct line *line = &lines[parcel.receiver];
    if (line->is_busy || !*line->receiver->address.host)
        return -EBADMSG;
    r = stream_read_exactly(&link_to_api->stream, buffer_reserve(&line->body, parcel.size), parcel.size);
    if (r < 0)
        return r;
    buffer_commit(&line->body, parcel.size);
    line->parcel = parcel;
    line->is_busy = true;
    fiber_spawn(carry, line);
    return 0;
}

static void serve(void *unused)
{
    while (take_parcel() == 0)
        ;
    shutdown(link_to_api->fd, SHUT_RDWR);
}

void courier_open(const struct egress *shared, int link_fd)
{
    /* All receivers together get the turns of one sandbox. */
    static struct fiber_group fibers;

    egress = shared;
    for (size_t i = 0; i < RECEIVERS_MAX; i++)
        lines[i].receiver = &egress->handover->config.export.receivers[i];
    fd_set_nonblocking(link_fd);
    link_to_api = socket_new(link_fd);
    fiber_spawn_in(&fibers, serve, NULL);
}
