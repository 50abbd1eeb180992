/* Answers a sandbox's DNS. */
#pragma once

#include "egress/tenant.h"

/* When its UDP socket is readable. */
void dns_take_datagram(struct tenant *tenant);
void dns_serve_stream(struct tenant *tenant, struct stream *stream);
