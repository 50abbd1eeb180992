#include "http/server.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#define IDLE_MS 640000 /* above the 300 s for which the SDKs keep a connection */
#define HEAD_MS 30000
#define DISCARD_MS 30000
#define LINGER_MS 2000
#define TLS_HANDSHAKE_RECORD 0x16

struct client {
    struct http_server *server;
    struct http_connection connection;
    struct fiber *fiber;
    struct list idle_link;
};

static void exchange_free(struct http_exchange *x)
{
    http_head_free(&x->request);
    http_writer_free(&x->reply);
    buffer_free(&x->reply_fields);
}

static int read_request(struct http_exchange *x, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(HEAD_MS);
    int r = http_read_head(&x->connection->reader, &x->request, err);

    if (r < 0)
        return r;
    if (buffer_text(&x->request.target)[0] != '/')
        return error_set(err, -EBADMSG, "the request's target must be a path: hutch is not a proxy");

    size_t hosts = http_header_count(&x->request, "Host");
    if (hosts > 1 || (hosts == 0 && !x->request.is_http_1_0))
        return error_set(err, -EBADMSG, "malformed HTTP: there must be exactly one Host header");

    x->query = buffer_cursor(&x->request.target);
    cursor_field(&x->query, '?', &x->path);
    x->awaits_continue = x->request.body_length != 0 && !x->request.is_http_1_0 &&
                         http_header_has_token(&x->request, "Expect", "100-continue");
    return 0;
}

/* Most clients read an early reply only once they have sent their whole body. */
static bool discard_body(struct http_exchange *x)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(DISCARD_MS);
    int64_t end_ms = clock_monotonic_ms() + DISCARD_MS;
    struct cursor piece;
    struct error err;
    int r;

    do
        r = http_request_read(x, &piece, &err);
    while (r > 0 && clock_monotonic_ms() < end_ms);
    return r == 0;
}

void http_linger(struct http_connection *connection)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(LINGER_MS);
    int64_t end_ms = clock_monotonic_ms() + LINGER_MS;
    char ignored[4096];

    stream_finish(connection->stream);
    while (stream_read(&connection->socket->stream, ignored, sizeof ignored) > 0 &&
           clock_monotonic_ms() < end_ms)
        ;
}

bool http_serve_request(struct http_connection *connection, http_handler *handle, void *argument)
{
    _auto_(exchange_free) struct http_exchange x = {.connection = connection,
                                                    .reply.stream = connection->stream};
    struct error err;

    int r = read_request(&x, &err);
    if (r == -EBADMSG || r == -EMSGSIZE) {
        x.must_close = true;
        if (connection->refuse_malformed)
            connection->refuse_malformed(&x, &err);
        else
            http_reply_error(&x, r == -EBADMSG ? 400 : 431, err.message);
        http_linger(connection);
    }
    if (r < 0)
        return false;

    handle(&x, argument);
    http_request_release(&x); /* Discarding the rest may take long. */
    socket_cancel_on_hangup(connection->socket, NULL);
    fiber_clear_cancel();
    fiber_set_deadline(NEVER);

    if (!x.reply.finished)
        return false;
    if (!x.must_close && (http_body_is_read(&connection->reader) || discard_body(&x)))
        return true;
    http_linger(connection);
    return false;
}

static int start_connection(struct client *client)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(HEAD_MS);
    struct http_connection *connection = &client->connection;
    struct error err;
    uint8_t first;

    if (socket_peek(connection->socket, &first) <= 0)
        return -ECONNRESET;
    if (first == TLS_HANDSHAKE_RECORD && client->server->tls) {
        connection->is_tls = true;
        if (tls_accept(client->server->tls, &connection->stream, &err) < 0) {
            log_debug("%s", err.message);
            return err.code;
        }
        connection->has_certificate = tls_peer_is_verified(connection->stream);
    }
    http_reader_init(&connection->reader, connection->stream, HTTP_REQUEST);
    return 0;
}

static bool await_request(struct client *client)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(IDLE_MS);

    list_append(&client->server->idle, &client->idle_link);
    waiters_wake(&client->server->room_changed);

    int r = http_await_message(&client->connection.reader);
    list_remove(&client->idle_link);
    fiber_clear_cancel();
    return r > 0;
}

static void serve_client(void *argument)
{
    struct client *client = argument;

    client->fiber = fiber_current();
    if (start_connection(client) == 0)
        while (await_request(client) &&
               http_serve_request(&client->connection, client->server->handle, client->server->argument))
            ;
    http_reader_free(&client->connection.reader);
    stream_free(&client->connection.stream);
    client->server->connection_count--;
    waiters_wake(&client->server->room_changed);
    free(client);
}

/* Accepted sockets inherit these. Keepalive ends the streams of a client that vanished. */
static void tune_listener(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    socket_keep_alive(fd);
}

/* Anybody can hold a connection open, so at the limit the longest idle one gives way. */
static int make_room(struct http_server *server)
{
    int r = 0;

    while (r == 0 && server->connection_count >= server->max_connections) {
        struct list *oldest = list_pop(&server->idle);

        if (oldest)
            fiber_cancel(container_of(oldest, struct client, idle_link)->fiber);
        r = waiters_wait(&server->room_changed);
    }
    return r;
}

void http_serve(struct http_server *server)
{
    _auto_(socket_free) struct socket *listener = socket_new(server->listen_fd);

    tune_listener(server->listen_fd);
    list_init(&server->idle);
    waiters_init(&server->room_changed);
    for (;;) {
        struct sockaddr_storage peer;

        int fd = socket_accept(listener, &peer);
        if (fd == -ECANCELED)
            return;
        if (fd < 0) {
            if (fd != -ECONNABORTED) {
                log_warn("cannot accept a connection: %s", strerror(-fd));
                fiber_sleep(200);
            }
            continue;
        }

        if (make_room(server) < 0) {
            close(fd);
            return;
        }

        struct client *client = xcalloc(1, sizeof *client);
        client->server = server;
        client->connection.socket = socket_new(fd);
        client->connection.stream = &client->connection.socket->stream;
        client->connection.is_loopback = address_is_loopback(&peer);
        server->connection_count++;
        fiber_spawn(serve_client, client);
    }
}
