/* The host's side of DNS, through c-ares. Only names that a policy allows may get here. */
#pragma once

#include "base/buffer.h"
#include "base/egress_config.h"
#include "base/ip.h"

#define ADDRESSES_MAX 8

struct addresses {
    struct ip ips[ADDRESSES_MAX]; /* IPv4 first */
    size_t count;
};

/* Before the process is confined, since it reads the system's settings. */
int resolver_open(const struct resolvers *servers, struct error *err);

/* -ENOENT if there is no such name, or it has no address. A host behind a proxy may have no resolver that
 * answers, so for a lookup that `is_optional` a recent timeout stands. */
int resolver_find(const char *name, bool is_optional, struct addresses *ret, struct error *err);
/* The server's whole reply to a query of another type. */
int resolver_ask(const char *name, uint16_t type, struct buffer *ret, struct error *err);
