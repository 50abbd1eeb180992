/* Accepts connections, plain and TLS on one port, and gives each a fiber. */
#pragma once

#include "http/exchange.h"
#include "http/tls.h"

struct http_server {
    int listen_fd;
    struct tls_context *tls;
    size_t max_connections;
    void (*handle)(struct http_exchange *x, void *argument);
    void *argument;

    size_t connection_count;
    struct list idle; /* connections between requests, the longest idle first */
    struct waiters room_changed;
};

/* Returns when the calling fiber is cancelled. Open connections go on, so `server` must outlive them. */
void http_serve(struct http_server *server);
