/* A DNS server that gives its own address for every name. */
#pragma once

#include "peer.h"

/* On UDP port 53. peer_stop() ends it. */
int resolver_start(pid_t *ret, const char *ipv4, struct error *err);
