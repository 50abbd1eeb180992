/* Answers a sandbox's DNS. */
#pragma once

#include "egress/report.h"

/* Counts one lookup. Fills the verdict if that is one too many. */
bool dns_is_within_rate(struct tenant *tenant, struct verdict *verdict);
/* When its UDP socket is readable. */
void dns_take_datagram(struct tenant *tenant);
void dns_serve_stream(struct tenant *tenant, struct stream *stream);
