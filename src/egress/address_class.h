/* Which addresses no sandbox may reach unless the operator says so. */
#pragma once

#include "base/error.h"
#include "base/ip.h"

/* Loopback, private, link-local, metadata, multicast and reserved, also inside an IPv6 address. */
bool ip_is_special(const struct ip *ip);

/* Before the process is confined. */
int own_addresses_open(struct error *err);
/* Asks the kernel each time, so an address that the host gains is closed at once. True if in doubt. */
bool ip_is_own(const struct ip *ip);
