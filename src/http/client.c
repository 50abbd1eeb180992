#include "http/client.h"

#include "base/socket.h"
#include "base/text.h"

#include <stdio.h>

#define CONNECT_MS 15000

void http_client_init(struct http_client *client, const struct address *server)
{
    *client = (struct http_client){.server = *server};
}

static void disconnect(struct http_client *client)
{
    http_reader_free(&client->reader);
    stream_free(&client->stream);
}

void http_client_free(struct http_client *client)
{
    disconnect(client);
    http_writer_free(&client->writer);
    http_head_free(&client->reply);
    tls_context_free(&client->tls);
}

static int dial_by_name(struct http_client *client, struct stream **ret, struct error *err)
{
    struct socket *socket;
    char port[8];
    int r;

    if (client->server.tls && !client->tls && (r = tls_context_for_client(true, &client->tls, err)) < 0)
        return r;
    snprintf(port, sizeof port, "%u", address_port(&client->server));
    if ((r = socket_connect(client->server.host, port, &socket, err)) < 0)
        return r;
    *ret = &socket->stream;
    return client->tls ? tls_connect(client->tls, client->server.host, ret, err) : 0;
}

static int connect_to_server(struct http_client *client, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(CONNECT_MS);
    _auto_(stream_free) struct stream *stream = NULL;
    int r = (client->dial ?: dial_by_name)(client, &stream, err);

    if (r < 0)
        return r;
    client->stream = take_pointer(&stream);
    http_reader_init(&client->reader, client->stream, HTTP_RESPONSE);
    return 0;
}

int http_client_begin(struct http_client *client, const char *method, const char *target,
                      struct cursor fields, int64_t length, struct error *err)
{
    char authority[AUTHORITY_SIZE];

    if (!client->writer.finished || !client->reply.keep_alive || !http_body_is_read(&client->reader))
        disconnect(client);
    http_head_free(&client->reply);
    http_writer_free(&client->writer);

    int r = client->stream ? 0 : connect_to_server(client, err);
    if (r < 0)
        return r;

    client->asks_for_head = text_equal(method, "HEAD");
    client->writer = (struct http_writer){.stream = client->stream};
    buffer_printf(&client->writer.head, "%s %s HTTP/1.1\r\n", method, target);
    http_write_field(&client->writer.head, "Host", address_format(&client->server, authority));
    buffer_add_cursor(&client->writer.head, fields);
    http_writer_end_head(&client->writer, length, true);
    return 0;
}

int http_client_read_reply(struct http_client *client, struct error *err)
{
    return http_read_final_head(&client->reader, client->asks_for_head, &client->reply, err);
}

int http_client_read_all(struct http_client *client, size_t limit, struct buffer *out, struct error *err)
{
    struct cursor piece;
    int r;

    while ((r = http_read_body(&client->reader, &piece, err)) > 0) {
        if (out->size + piece.size > limit)
            return error_set(err, -EMSGSIZE, "the server's reply is larger than %zu bytes", limit);
        buffer_add_cursor(out, piece);
    }
    return r;
}
