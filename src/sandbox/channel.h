/* The host's end of a guest channel. The other end is hostile: whatever it sends, memory stays within the
 * windows. */
#pragma once

#include "base/error.h"
#include "base/fiber.h"
#include "base/stream.h"
#include "wire/guest.h"

/* A call fails with this when its sandbox ends or pauses. The guest cannot forge it. */
#define ESANDBOXGONE ENOTCONN

struct channel;
struct inbound_frame;

enum channel_past {
    CHANNEL_NEW,
    CHANNEL_OF_PREDECESSOR, /* an earlier server used it */
    CHANNEL_RESTORED        /* its agent is in the middle of another channel's calls */
};

/*
 * Takes the descriptors, and borrows the id. `on_lost` is called at most once, outside any fiber, when the
 * agent is gone or has broken the protocol.
 */
struct channel *channel_new(const char *sandbox_id, int read_fd, int write_fd, enum channel_past past,
                            void (*on_lost)(void *argument, const char *why), void *argument);
/* Whether it has open calls. Takes NULL. */
bool channel_is_busy(const struct channel *channel);
/* Fails the calls that are open. */
void channel_cut_calls(struct channel *channel);
void channel_free(struct channel **channel);

/* Zeroed means not open. One fiber may receive while another sends. */
struct guest_call {
    struct channel *channel; /* NULL once it has ended */
    struct list link;
    uint32_t id;
    bool is_dial;
    struct list inbox;
    struct inbound_frame *current;
    size_t window;
    size_t credit;    /* what we may still send */
    size_t allowance; /* what the guest may */
    size_t consumed;
    uint64_t sent;
    uint8_t *ring; /* lent to the channel once the call has proved long */
    size_t ring_used;
    bool guest_finished;
    struct error outcome;
    struct waiters changed;
};

struct guest_message {
    enum guest_data kind;
    struct cursor payload; /* valid until the next receive */
};

#define _auto_call_ _auto_(guest_call_close)

/* `channel` may be NULL, for a sandbox that is not running. */
int guest_call_open(struct guest_call *call, struct channel *channel, enum guest_operation operation,
                    struct cursor request, struct error *err);
/* Cancels it, unless it has ended. */
void guest_call_close(struct guest_call *call);

/* Returns 1 with a message, 0 after the last, or the guest's or our own -errno. */
int guest_call_receive(struct guest_call *call, struct guest_message *ret, struct error *err);
/* The next message must be of that kind. */
int guest_call_expect(struct guest_call *call, enum guest_data kind, struct cursor *ret, struct error *err);
/* Skips what comes before the end. */
int guest_call_await_end(struct guest_call *call, struct error *err);
bool guest_call_would_wait(const struct guest_call *call);

/* Waits for credit, so a slow guest slows the sender. */
int guest_call_send(struct guest_call *call, struct cursor bytes, struct error *err);
void guest_call_finish(struct guest_call *call);

int guest_talks_nonsense(struct error *err);

/* A TCP connection to the sandbox's loopback. -ECONNREFUSED if nothing listens. */
int channel_dial(struct channel *channel, uint16_t port, struct stream **ret, struct error *err);
