#include "client.h"

#include "base/text.h"
#include "client_tls.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <sys/socket.h>

#define SILENCE_LIMIT_S 120

static int fd_of(struct stream *stream)
{
    return ((struct client *)stream)->fd;
}

static ssize_t blocking_read(struct stream *stream, void *to, size_t size)
{
    for (;;) {
        ssize_t n = read(fd_of(stream), to, size);

        if (n >= 0)
            return n;
        if (errno != EINTR)
            return errno == EAGAIN ? -ETIMEDOUT : -errno;
    }
}

static int blocking_write(struct stream *stream, const struct cursor *parts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (struct cursor rest = parts[i]; rest.size > 0;) {
            ssize_t n = send(fd_of(stream), rest.data, rest.size, MSG_NOSIGNAL);

            if (n >= 0)
                cursor_skip(&rest, (size_t)n);
            else if (errno != EINTR)
                return errno == EAGAIN ? -ETIMEDOUT : -errno;
        }
    }
    return 0;
}

static const struct stream_operations blocking = {.read = blocking_read, .write = blocking_write};

struct client client_for(const struct address *address, const char *api_key)
{
    return (struct client){.address = *address, .api_key = api_key, .fd = -1};
}

void client_close(struct client *client)
{
    SSL_free(take_pointer(&client->tls));
    close_fd(&client->fd);
    http_reader_free(&client->reader);
    client->keep_alive = false;
}

void client_adopt(struct client *client, int fd, llhttp_type_t reads)
{
    struct timeval limit = {.tv_sec = SILENCE_LIMIT_S};
    int on = 1;

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);

    client_close(client);
    client->stream.operations = &blocking;
    client->fd = fd;
    client->keep_alive = true;
    http_reader_init(&client->reader, &client->stream, reads);
}

int client_connect(struct client *client, struct error *err)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    const char *host = client->address.host;
    char port[8];

    if (client->keep_alive && http_body_is_read(&client->reader))
        return 0;

    snprintf(port, sizeof port, "%u", address_port(&client->address));
    int r = getaddrinfo(host, port, &hints, &found);
    if (r != 0)
        return error_set(err, -EHOSTUNREACH, "cannot resolve %s: %s", host, gai_strerror(r));

    _auto_close_ int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, found->ai_addr, found->ai_addrlen) < 0)
        r = error_errno(err, "connect to %s port %s", host, port);
    else
        client_adopt(client, take_fd(&fd), HTTP_RESPONSE);
    freeaddrinfo(found);
    return r == 0 && client->trust ? client_start_tls(client, client->trust, client->tls_host, err) : r;
}

int client_send(struct client *client, const struct request *request, struct error *err)
{
    _auto_buffer_ struct buffer out = {0};
    char authority[AUTHORITY_SIZE];

    if (client_connect(client, err) < 0)
        return err->code;
    client->keep_alive = false;

    buffer_printf(&out, "%s %s HTTP/1.1\r\nHost: %s\r\n%s", request->method, request->target,
                  address_format(&client->address, authority), request->fields ? request->fields : "");
    if (request->content_type)
        buffer_printf(&out, "Content-Type: %s\r\nContent-Length: %llu\r\n", request->content_type,
                      (unsigned long long)request->body.size + request->more);
    buffer_add_text(&out, "\r\n");
    buffer_add_cursor(&out, request->body);

    int r = stream_write(&client->stream, buffer_cursor(&out));
    return r < 0 ? error_system(err, r, "send %s %s", request->method, request->target) : 0;
}

int client_read_body(struct client *client, struct buffer *out, struct error *err)
{
    struct cursor piece;
    int r;

    while ((r = http_read_body(&client->reader, &piece, err)) > 0)
        buffer_add_cursor(out, piece);
    return r;
}

int client_skip_body(struct client *client, uint64_t size, struct error *err)
{
    uint64_t received = 0;
    struct cursor piece;
    int r;

    while ((r = http_read_body(&client->reader, &piece, err)) > 0)
        received += piece.size;
    if (r < 0 || received == size)
        return r;
    return error_set(err, -EPROTO, "a download had %llu bytes, not %llu", (unsigned long long)received,
                     (unsigned long long)size);
}

int client_expect(struct client *client, int status, struct error *err)
{
    _auto_(http_head_free) struct http_head head = {0};
    _auto_buffer_ struct buffer body = {0}, shown = {0};

    if (http_read_head(&client->reader, &head, err) < 0)
        return err->code;
    client->keep_alive = head.keep_alive;
    if (head.status == status)
        return 0;

    client_read_body(client, &body, err);
    text_add_printable(&shown, buffer_cursor(&body));
    return error_set(err, -EPROTO, "the server answered %d, not %d: %s", head.status, status,
                     buffer_text(&shown));
}
