#include "http/exchange.h"

#include "base/text.h"
#include "base/units.h"

#define BODY_SILENCE_MS 640000
/* Small bodies do not count, so that a flood of large ones locks nobody out. */
#define HELD_FREELY (64 * KIB)
#define HELD_BY_ALL_MAX (256 * MIB)

static size_t held_by_all;

int http_request_read(struct http_exchange *x, struct cursor *ret, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(BODY_SILENCE_MS);

    if (x->awaits_continue && !x->status) {
        x->awaits_continue = false;

        int r = stream_write(x->connection->stream, cursor_of_string("HTTP/1.1 100 Continue\r\n\r\n"));
        if (r < 0)
            return error_system(err, r, "ask for the request's body");
    }

    int r = http_read_body(&x->connection->reader, ret, err);
    if (r < 0)
        x->must_close = true;
    return r;
}

int http_request_hold(struct http_exchange *x, size_t size, struct error *err)
{
    if (size <= MAX_OF(x->held_size, (size_t)HELD_FREELY))
        return 0;
    if (held_by_all - x->held_size + size > HELD_BY_ALL_MAX)
        return error_set(err, -ENOBUFS,
                         "the server holds its most of %llu MiB of requests' bodies: try again later",
                         HELD_BY_ALL_MAX / MIB);
    held_by_all += size - x->held_size;
    x->held_size = size;
    return 0;
}

void http_request_release(struct http_exchange *x)
{
    held_by_all -= x->held_size;
    x->held_size = 0;
}

int http_request_read_all(struct http_exchange *x, size_t limit, struct buffer *out, struct error *err)
{
    char limit_text[SIZE_TEXT_SIZE];
    struct cursor piece;

    while (x->request.body_length <= (int64_t)limit) {
        int r = http_request_read(x, &piece, err);

        if (r <= 0)
            return r;
        if (out->size + piece.size > limit)
            break;
        if (http_request_hold(x, out->size + piece.size, err) < 0)
            return err->code;
        buffer_add_cursor(out, piece);
    }
    return error_set(err, -EMSGSIZE, "the request's body is larger than %s",
                     units_format_size(limit, limit_text));
}

void http_cancel_on_hangup(struct http_exchange *x)
{
    socket_cancel_on_hangup(x->connection->socket, fiber_current());
}

void http_reply_add_header(struct http_exchange *x, const char *name, const char *value)
{
    http_write_field(&x->reply_fields, name, value);
}

static const char *reason_for(int status)
{
    static const struct {
        int status;
        const char *reason;
    } reasons[] = {
        {101, "Switching Protocols"},
        {200, "OK"},
        {201, "Created"},
        {204, "No Content"},
        {206, "Partial Content"},
        {301, "Moved Permanently"},
        {302, "Found"},
        {304, "Not Modified"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {409, "Conflict"},
        {413, "Content Too Large"},
        {429, "Too Many Requests"},
        {500, "Internal Server Error"},
        {501, "Not Implemented"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {507, "Insufficient Storage"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(reasons); i++)
        if (reasons[i].status == status)
            return reasons[i].reason;
    return "";
}

void http_reply_start(struct http_exchange *x, int status, const char *content_type, int64_t length)
{
    bool has_no_body = status < 200 || status == 204 || status == 304;
    bool may_chunk = !x->request.is_http_1_0 && !x->ends_with_close && !has_no_body;
    struct buffer *head = &x->reply.head;

    x->status = status;
    if (x->before_reply)
        x->before_reply(x->argument);
    x->reply.mute = has_no_body || (x->request.method && text_equal(x->request.method, "HEAD"));
    /* A client that was never told to go on may or may not send its body. */
    if (!x->request.keep_alive || x->request.is_http_1_0 || x->awaits_continue || x->ends_with_close)
        x->must_close = true;

    buffer_printf(head, "HTTP/1.1 %03d ", status);
    http_write_text(head, take_pointer(&x->reason) ?: reason_for(status));
    buffer_add_text(head, "\r\n");
    if (content_type)
        http_write_field(head, "Content-Type", content_type);
    if (x->must_close && status != 101)
        http_write_field(head, "Connection", "close");
    buffer_add_cursor(head, buffer_cursor(&x->reply_fields));
    http_writer_end_head(&x->reply, has_no_body ? HTTP_LENGTH_UNKNOWN : length, may_chunk);
}

int http_reply(struct http_exchange *x, int status, const char *content_type, struct cursor body)
{
    http_reply_start(x, status, content_type, (int64_t)body.size);
    return http_write_last(&x->reply, body);
}

int http_reply_empty(struct http_exchange *x, int status)
{
    return http_reply(x, status, NULL, (struct cursor){0});
}

int http_reply_json(struct http_exchange *x, int status, json_t *value)
{
    _auto_buffer_ struct buffer body = {0};

    json_write(&body, value);
    json_decref(value);
    return http_reply(x, status, "application/json", buffer_cursor(&body));
}

int http_reply_error(struct http_exchange *x, int status, const char *message)
{
    return http_reply_json(x, status, json_pack("{si so}", "code", status, "message", json_text(message)));
}
