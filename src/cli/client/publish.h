/* Ports on this machine's loopback that lead to a sandbox's, for HTTP and WebSocket. */
#pragma once

#include "cli/client/remote_sandbox.h"
#include "http/server.h"

struct published_port {
    uint16_t local_port; /* 0: any that is free */
    uint16_t guest_port;

    struct remote_sandbox sandbox;
    struct http_server server;
    struct task task;
};

/* [LOCAL:]PORT */
bool publish_parse(const char *text, struct published_port *ret);
/* Apart from the start, so that a port in use is refused before there is a sandbox. */
int publish_listen(struct published_port *port, struct error *err);
/* Says where it listens. Connections outlast the stop, so `port` must stay in place. */
void publish_start(struct published_port *port, const struct remote_sandbox *sandbox);
void publish_stop(struct published_port *port);
