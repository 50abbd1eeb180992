#include "http/relay.h"

#include "base/text.h"
#include "http/tls.h"

#include <strings.h>

#define TUNNEL_CLOSING_MS 2000
#define HELD_BYTES_MS 500
#define WORTH_SPLICING (512 * KIB)

struct sending {
    struct http_exchange *x;
    const struct http_relay *relay;
    struct http_writer writer;
    struct fiber *receiver;
    bool passes_half_close, has_closed;
};

struct tunnel_half {
    struct cursor already_read;
    struct stream *from;
    struct stream *to;
};

bool http_is_hop_by_hop(const struct http_head *head, const char *name)
{
    static const char *const names[] = {
        "Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization", "TE",     "Trailer",
        "Upgrade",    "Host",       "Content-Length",   "Transfer-Encoding",   "Expect",
    };

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (strcasecmp(name, names[i]) == 0)
            return true;
    return http_header_has_token(head, "Connection", name);
}

/* Other upgrades, such as h2c, would carry further requests past our checks. */
static bool asks_for_websocket(const struct http_head *head)
{
    return head->upgrade && http_header_has_token(head, "Upgrade", "websocket");
}

static void write_request_head(const struct http_head *request, const struct http_relay *relay,
                               struct http_writer *writer)
{
    struct cursor fields = relay->fields, own_fields = relay->own_fields;

    buffer_printf(&writer->head, "%s %s%s HTTP/1.1\r\n", request->method, relay->target_prefix ?: "",
                  buffer_text(&request->target));
    http_write_field(&writer->head, "Host", relay->host);
    for (struct http_field field; http_next_field(&fields, &field);)
        if (!http_is_hop_by_hop(request, field.name))
            http_write_field(&writer->head, field.name, field.value);
    for (struct http_field field; http_next_field(&own_fields, &field);)
        http_write_field(&writer->head, field.name, field.value);
    if (asks_for_websocket(request))
        buffer_add_text(&writer->head, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    else if (!relay->ret_is_reusable && (!relay->kept_reader || !request->keep_alive))
        buffer_add_text(&writer->head, "Connection: close\r\n");

    if (request->body_length == 0 && !http_header(request, "Content-Length"))
        http_writer_end_head(writer, HTTP_LENGTH_UNKNOWN, false);
    else
        http_writer_end_head(writer, request->body_length, true);
}

/* A client may close its side and still want the reply. What that means is for the server to say. */
static void pass_half_close(struct sending *sending)
{
    struct http_connection *client = sending->x->connection;
    uint8_t byte;

    if (client->reader.unparsed.size > 0 || asks_for_websocket(&sending->x->request))
        return;

    int r = socket_peek(client->socket, &byte);
    sending->has_closed = r == 0;
    if (r == 0)
        stream_finish(sending->writer.stream);
    else if (r < 0 && r != -ECANCELED)
        fiber_cancel(sending->receiver);
}

/* Runs beside the reading of the reply, since a server may answer before it has read everything. */
static void send_request(void *argument)
{
    struct sending *sending = argument;
    const struct http_relay *relay = sending->relay;
    struct cursor piece = relay->body_start;
    struct error err;
    int r;

    do {
        if (http_write(&sending->writer, piece) < 0)
            return;
        r = http_request_read(sending->x, &piece, &err);
        if (r > 0 && relay->may_send && !relay->may_send(piece, relay->argument))
            r = -EPERM;
    } while (r > 0);

    if (r == 0 && http_write_last(&sending->writer, (struct cursor){0}) == 0 && sending->passes_half_close)
        pass_half_close(sending);
    else if (r < 0 && r != -ECANCELED)
        fiber_cancel(sending->receiver);
}

static void copy_half(void *argument)
{
    struct tunnel_half *half = argument;

    if (stream_write(half->to, half->already_read) < 0 || stream_copy(half->from, half->to) < 0)
        stream_finish(half->to);
}

static int tunnel(struct http_exchange *x, struct http_reader *upstream)
{
    struct http_connection *client = x->connection;
    struct tunnel_half inward = {client->reader.unparsed, client->stream, upstream->stream};
    struct tunnel_half outward = {upstream->unparsed, upstream->stream, client->stream};
    _auto_(task_stop) struct task inward_task = {0}, outward_task = {0};

    x->must_close = true;
    http_reply_add_header(x, "Connection", "Upgrade");
    http_reply_add_header(x, "Upgrade", "websocket");

    int r = http_reply_empty(x, 101);
    if (r < 0)
        return r;
    task_start(&inward_task, copy_half, &inward);
    task_start(&outward_task, copy_half, &outward);
    if (task_join(&outward_task) == -ECANCELED) {
        /* The client has closed. Its last bytes get a moment, whatever the server then does. */
        _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(TUNNEL_CLOSING_MS);

        socket_cancel_on_hangup(client->socket, NULL);
        fiber_clear_cancel();
        task_join(&outward_task);
    }
    return 0;
}

static struct cursor edited(const struct http_relay *relay, struct cursor piece)
{
    return relay->edit_reply_body ? relay->edit_reply_body(piece, relay->argument) : piece;
}

static int read_piece(const struct http_relay *relay, struct http_reader *upstream, struct cursor *ret,
                      struct error *err)
{
    if (!relay->holds_reply_bytes || !relay->holds_reply_bytes(relay->argument))
        return http_read_body(upstream, ret, err);

    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(HELD_BYTES_MS);
    int r = http_read_body(upstream, ret, err);
    if (r != -ETIMEDOUT)
        return r;
    *ret = (struct cursor){0};
    return 1;
}

static int splice_body(const struct http_relay *relay, struct http_reader *upstream,
                       struct http_writer *reply)
{
    int64_t most =
        MIN_OF((int64_t)MIN_OF(http_body_may_bypass(upstream), (uint64_t)INT64_MAX), reply->remaining);

    if (!relay->splice_reply_body || most < (int64_t)WORTH_SPLICING)
        return 0;

    int64_t moved = relay->splice_reply_body(most, relay->argument);
    if (moved < 0)
        return (int)moved;
    http_body_bypassed(upstream, (uint64_t)moved);
    reply->remaining -= moved;
    return 0;
}

static int send_reply(struct http_exchange *x, const struct http_relay *relay, struct http_reader *upstream,
                      const struct http_head *head, struct error *err)
{
    struct cursor piece = {0};
    int r = 1;

    x->reason = buffer_text(&head->reason);
    x->ends_with_close = relay->keeps_ending && x->connection->is_tls && http_body_ends_with_close(upstream);
    http_reply_start(x, head->status, NULL, head->body_length);
    while (!x->reply.mute && r > 0) {
        int written = http_write(&x->reply, piece) ?: splice_body(relay, upstream, &x->reply);

        if (written < 0)
            return error_system(err, written, "pass the reply on");
        if ((r = read_piece(relay, upstream, &piece, err)) > 0)
            piece = edited(relay, piece);
    }
    if (r < 0)
        return r;

    /* Only TLS's closing alert tells such a body from one that was cut short, so we add none of our own. */
    bool may_be_cut = x->ends_with_close && tls_lacks_closing_alert(upstream->stream);
    r = (may_be_cut ? http_write : http_write_last)(&x->reply, edited(relay, (struct cursor){0}));
    return r < 0 ? error_system(err, r, "pass the reply on") : 0;
}

/* So that the connection can be used again. */
static void skip_short_body(struct http_reader *upstream, const struct http_head *head)
{
    struct cursor piece;
    struct error ignored;

    if (head->body_length >= 0 && head->body_length <= (int64_t)(4 * KIB))
        while (http_read_body(upstream, &piece, &ignored) > 0)
            ;
}

int http_relay(struct http_exchange *x, const struct http_relay *relay, struct error *err)
{
    _auto_(http_reader_free) struct http_reader own_reader;
    struct http_reader *upstream = relay->kept_reader ?: &own_reader;
    _auto_(http_head_free) struct http_head head = {0};
    struct sending sending = {.x = x,
                              .relay = relay,
                              .writer.stream = relay->upstream,
                              .receiver = fiber_current(),
                              .passes_half_close = relay->kept_reader && !x->connection->is_tls};
    struct task sender = {0};

    http_reader_init(&own_reader, relay->upstream, HTTP_RESPONSE);
    upstream->frugal = x->connection->reader.frugal = !relay->roomy;
    write_request_head(&x->request, relay, &sending.writer);
    if (!sending.passes_half_close)
        http_cancel_on_hangup(x);
    task_start(&sender, send_request, &sending);

    bool asks_for_head = text_equal(x->request.method, "HEAD");
    int r = http_read_final_head(upstream, asks_for_head, &head, err);
    if (r == 0 && head.status == 101 && !asks_for_websocket(&x->request))
        r = error_set(err, -EBADMSG, "the server switched protocols unasked");
    bool is_unwanted = r == 0 && relay->wants_reply && !relay->wants_reply(&head, relay->argument);
    if (is_unwanted) {
        skip_short_body(upstream, &head);
        r = error_set(err, -EAGAIN, "the server answers %d", head.status);
    }
    if (r == 0 && relay->edit_reply_head)
        relay->edit_reply_head(&head, relay->argument);
    if (r == 0) {
        struct cursor fields = buffer_cursor(&head.fields);

        for (struct http_field field; http_next_field(&fields, &field);)
            if (!http_is_hop_by_hop(&head, field.name) &&
                (!relay->allow_reply_field || relay->allow_reply_field(&field, relay->argument)))
                http_reply_add_header(x, field.name, field.value);
        x->must_close |= relay->kept_reader && !relay->ret_is_reusable && !head.keep_alive;
        if (head.status != 101)
            r = send_reply(x, relay, upstream, &head, err);
    }
    task_stop(&sender);

    bool is_in_step = sending.writer.finished && upstream->unparsed.size == 0;
    /* A server may work on after it has answered HEAD, and another client would wait behind that. */
    if (relay->ret_is_reusable)
        *relay->ret_is_reusable = (r == 0 || is_unwanted) && is_in_step && !asks_for_head &&
                                  !sending.has_closed && head.keep_alive && head.status != 101 &&
                                  http_body_is_read(upstream);
    else
        x->must_close |= relay->kept_reader && !is_in_step;
    http_writer_free(&sending.writer);

    if (r == 0 && head.status == 101 && (r = tunnel(x, upstream)) < 0)
        return error_system(err, r, "pass the upgrade on");
    return r;
}
