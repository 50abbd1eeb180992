/* Asks a proxy for a tunnel. */
#pragma once

#include "base/buffer.h"
#include "base/egress_config.h"
#include "base/stream.h"

/* Reads no byte beyond the proxy's own, so the stream then carries the tunnel. */
int proxy_open_tunnel(const struct proxy *proxy, const struct address *to, struct stream *stream,
                      struct error *err);
/* Adds Proxy-Authorization, in the form of http_head.fields, if the proxy has a user. */
void proxy_add_login(const struct proxy *proxy, struct buffer *fields);
