/* Asks a proxy for a tunnel. */
#pragma once

#include "base/egress_config.h"
#include "base/stream.h"
#include "egress/masker.h"

/* Reads no byte beyond the proxy's own, so the stream then carries the tunnel. */
int proxy_open_tunnel(const struct proxy *proxy, const struct address *to, struct stream *stream,
                      struct error *err);
/* Adds Proxy-Authorization, in the form of http_head.fields, if the proxy has a user. Its error pages
 * may quote that, so `masker`, which may be NULL, learns it. */
void proxy_add_login(const struct proxy *proxy, struct buffer *fields, struct masker *masker);
