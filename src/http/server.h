/* Accepts connections, plain and TLS on one port, and gives each a fiber. */
#pragma once

#include "http/exchange.h"
#include "http/tls.h"

typedef void http_handler(struct http_exchange *x, void *argument);

struct http_server {
    int listen_fd;
    struct tls_context *tls;
    size_t max_connections;
    http_handler *handle;
    void *argument;

    size_t connection_count;
    struct list idle; /* connections between requests, the longest idle first */
    struct waiters room_changed;
};

/* Returns when the calling fiber is cancelled. Open connections go on, so `server` must outlive them. */
void http_serve(struct http_server *server);
/* Reads one request and has it answered. Returns whether the connection can carry another. */
bool http_serve_request(struct http_connection *connection, http_handler *handle, void *argument);
/* Before a close: with unread bytes that sends a reset, which can destroy the reply on its way. */
void http_linger(struct http_connection *connection);
