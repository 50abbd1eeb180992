#include "api/mcp/inner.h"

#include "api/router.h"
#include "http/server.h"
#include "http/url.h"
#include "sandbox/sandbox.h"

#define JSON_SIZE_MAX (4 * MIB)

static void serve(void *socket)
{
    struct http_connection connection = {.socket = socket, .is_loopback = true};

    connection.stream = &connection.socket->stream;
    http_reader_init(&connection.reader, connection.stream, HTTP_REQUEST);
    http_serve_request(&connection, router_handle, (void *)this_server);
    http_reader_free(&connection.reader);
    stream_free(&connection.stream);
}

static int read_refusal(struct inner *inner, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *refusal = NULL;
    int code = inner->reply.status == 404 ? -ENOENT : inner->reply.status == 429 ? -EAGAIN : -EREMOTEIO;

    if (inner_read_all(inner, 64 * KIB, &text, err) < 0)
        return err->code;
    if (json_parse(buffer_cursor(&text), &refusal, err) == 0 && *json_get_text(refusal, "message"))
        return error_set(err, code, "%s", json_get_text(refusal, "message"));
    return error_set(err, code, "the call was refused with status %d: %s", inner->reply.status,
                     buffer_text(&text));
}

int inner_ask(struct inner *inner, const struct inner_request *request, struct error *err)
{
    _auto_(http_writer_free) struct http_writer writer = {0};
    int fds[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds) < 0)
        return error_errno(err, "open a connection within the server");
    fiber_spawn(serve, socket_new(fds[1]));
    writer.stream = inner->stream = &socket_new(fds[0])->stream;
    http_reader_init(&inner->reader, inner->stream, HTTP_RESPONSE);

    buffer_printf(&writer.head, "%s %s HTTP/1.1\r\nHost: localhost\r\n", request->method, request->target);
    buffer_add_cursor(&writer.head, request->fields);
    if (request->content_type)
        http_write_field(&writer.head, "Content-Type", request->content_type);
    http_writer_end_head(&writer, (int64_t)request->body.size, false);

    /* A route that stops reading has said why. */
    int r = http_write_last(&writer, request->body);
    if (r < 0 && r != -EPIPE && r != -ECONNRESET)
        return error_system(err, r, "send a request within the server");
    if ((r = http_read_head(&inner->reader, &inner->reply, err)) < 0)
        return r;
    return inner->reply.status / 100 == 2 ? 0 : read_refusal(inner, err);
}

int inner_read_all(struct inner *inner, size_t limit, struct buffer *out, struct error *err)
{
    struct cursor piece;
    int r;

    while ((r = http_read_body(&inner->reader, &piece, err)) > 0) {
        if (out->size + piece.size > limit)
            return error_set(err, -EMSGSIZE, "the reply is larger than %zu bytes", limit);
        buffer_add_cursor(out, piece);
    }
    return r;
}

int inner_read_json(struct inner *inner, json_t **ret, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};
    int r = inner_read_all(inner, JSON_SIZE_MAX, &text, err);

    if (r < 0)
        return r;
    if (json_parse(text.size > 0 ? buffer_cursor(&text) : cursor_of_string("{}"), ret, err) < 0)
        return err->code = -EMSGSIZE;
    return 0;
}

void inner_abandon(struct inner *inner)
{
    char ignored[4096];

    if (inner->stream && stream_finish(inner->stream) == 0)
        while (stream_read(inner->stream, ignored, sizeof ignored) > 0)
            ;
}

void inner_close(struct inner *inner)
{
    http_head_free(&inner->reply);
    http_reader_free(&inner->reader);
    stream_free(&inner->stream);
}

int inner_control(const char *key, const char *method, const char *pattern, const char *id, json_t *body,
                  json_t **ret, struct error *err)
{
    _auto_buffer_ struct buffer target = {0}, fields = {0}, text = {0};
    _auto_inner_ struct inner inner = {0};
    struct cursor rest = cursor_of_string(pattern), start;

    if (cursor_until(&rest, cursor_of_string("{}"), &start)) {
        buffer_add_cursor(&target, start);
        url_encode(&target, id);
    }
    buffer_add_cursor(&target, rest);
    http_write_field(&fields, "X-API-Key", key);
    if (body)
        json_write(&text, body);
    json_decref(body);

    struct inner_request request = {method, buffer_text(&target), buffer_cursor(&fields), "application/json",
                                    buffer_cursor(&text)};
    int r = inner_ask(&inner, &request, err);
    return r < 0 || !ret ? r : inner_read_json(&inner, ret, err);
}
