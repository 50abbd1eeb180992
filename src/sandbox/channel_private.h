/* What channel.c, which moves frames, shares with guest_call.c, which gives them meaning. */
#pragma once

#include "sandbox/channel.h"
#include "sandbox/inbound.h"

struct channel {
    const char *sandbox_id;
    int read_fd;
    int write_fd;
    struct event *readable;
    struct event *writable;
    struct inbound inbound;
    struct buffer backlog; /* frames that the guest has not yet taken */
    size_t backlog_written;
    bool greeted;
    bool lost;
    struct list calls;
    size_t call_count;
    size_t dial_count;
    uint32_t last_call_id;
    void (*on_lost)(void *argument, const char *why);
    void *argument;
};

/* Never waits, and never leaves a frame half sent. Senders of any size first wait for an empty backlog. */
void channel_send(struct channel *channel, struct frame_header header, struct cursor payload);

/*
 * The same for whole frames, which must stay as they are until the guest has read them. A pipe then refers to
 * their pages, and need not allocate its own, which is most of what a large transfer costs.
 */
void channel_lend(struct channel *channel, struct cursor frames);

/* Takes the frame. Returns false if the guest had no right to send it. */
bool guest_calls_deliver(struct channel *channel, struct inbound_frame *frame);
