/* How a sandbox's traffic reaches egress. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* 198.18.0.0/15, which is reserved for tests and so means nothing outside. All are in host order. */
#define GUEST_NETWORK 0xC6120000u
#define GUEST_NETWORK_SIZE 0x20000u
#define GUEST_RESOLVER_ADDRESS (GUEST_NETWORK + 1)
#define GUEST_OWN_ADDRESS (GUEST_NETWORK + 2)
#define GUEST_FIRST_STAND_IN (GUEST_NETWORK + 256)
#define DNS_PORT 53
#define CAPTURE_PORT 49983 /* No server in a sandbox can use it, since it always ends in api. */

enum {
    CAPTURE_TCP,      /* a listener; each connection's own address is where it was going */
    CAPTURE_DNS,      /* a UDP socket */
    CAPTURE_STEERING, /* traffic comes for as long as this is open */
    CAPTURE_FD_COUNT
};

struct capture {
    int fds[CAPTURE_FD_COUNT];
};

#define CAPTURE_NONE ((struct capture){{-1, -1, -1}})

static inline void capture_close(struct capture *capture)
{
    for (int i = 0; i < CAPTURE_FD_COUNT; i++)
        close_fd(&capture->fds[i]);
}

static inline struct capture capture_take(struct capture *capture)
{
    struct capture taken = *capture;

    *capture = CAPTURE_NONE;
    return taken;
}

/* These work on the caller's network namespace, which must be new. */
int capture_add_routes(struct error *err);
/* The same for a kernel that has no routing rules, and takes a loopback's whole subnet as local. */
int capture_claim_all_addresses(struct error *err);
/* For a kernel without sk_lookup: sends TCP and DNS for other hosts to CAPTURE_PORT, with iptables. */
int capture_redirect(uint32_t own_address, struct error *err);
int capture_open_sockets(struct capture *capture, struct error *err);
/* Sends that namespace's traffic to the sockets. */
int capture_steer(struct capture *capture, int namespace_fd, struct error *err);
