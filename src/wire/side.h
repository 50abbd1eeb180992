/*
 * The side link joins the agent of a sandbox with a kernel of its own to its monitor on the host. It has the
 * frames of the guest channel, and carries the sandbox's traffic out and the monitor's orders in.
 *
 * A TCP connection is a call that the agent OPENs, with address:u32 and port:u32. Both sides then send DATA
 * against CREDIT, and FINISH, or CANCEL for a reset. Agents live on in snapshots, so these numbers never
 * change.
 */
#pragma once

#include "wire/frame.h"

#define SIDE_FD 5
#define FLOWS_MAX 2048
#define FLOW_WINDOW (256 * KIB)
#define QUERY_SLOTS 128
#define DATAGRAM_SIZE_MAX 4096
#define ENTROPY_SIZE 64

enum side_frame {
    SIDE_DATAGRAM = 16, /* a DNS query or its reply; the call is a slot, which the agent reuses in turn */
    SIDE_ORDER = 17,    /* monitor; the call is a serial number */
    SIDE_DONE = 18,     /* agent; nothing, or why it failed */
};

enum order_kind {
    ORDER_PING = 1,
    ORDER_BEGIN = 2, /* once: mount the sandbox's files */
    ORDER_HOLD = 3,  /* put the files on disk, and stand still. Nothing follows it or its DONE until a WAKE */
    ORDER_WAKE = 4,
};

/* Each is followed by a path and a NUL, in `trees`. */
#define TREE_OF_TEMPLATE 'T'
#define TREE_OF_SNAPSHOT 'S'
#define BARE_TREE_OF_TEMPLATE 't' /* without the site */
#define BARE_TREE_OF_SNAPSHOT 's'

/* A microVM's one writable disk has a slot for its layer, and one for each snapshot that it is to compare. */
#define DISK_SLOTS 3
#define DISK_SLOT_SIZE (1024 * GIB)

struct order {
    uint64_t unix_ms;
    uint64_t memory;
    uint64_t pids;
    uint64_t filesystem_size;
    bool is_copy;     /* its connections were another's */
    bool is_original; /* others will be cloned from it */
    uint8_t entropy[ENTROPY_SIZE];
    struct cursor trees;
};

void order_encode(struct buffer *out, const struct order *order);
bool order_decode(struct cursor in, struct order *ret);

/* Completes a frame that another left half written, so that it is dropped. */
void add_padding(struct buffer *out);
/* Makes an agent forget its host, as if a new one had taken over the guest channel. */
void add_empty_takeover(struct buffer *out);
