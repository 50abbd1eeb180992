/* The host's open calls. An operation embeds `struct call` as the first member of its own state. */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "wire/guest.h"

/* What an operation's functions return, unless they fail with -errno. */
enum {
    CALL_CONTINUES = 0,
    CALL_DONE = 1
};

struct call {
    struct list link;
    const struct operation *operation;
    uint32_t id;
    size_t piece_size;
    size_t credit;   /* what we may still send */
    size_t consumed; /* what the host sent and has not been given back */
    bool host_finished;
};

/* The state starts zeroed. All but `open` are optional. */
struct operation {
    size_t state_size;
    int (*open)(struct call *call, struct cursor request, struct error *err);
    /* Must pass the payload's frame_cost() to call_consume(), now or later. */
    int (*receive)(struct call *call, struct cursor payload, struct error *err);
    /* Once a turn. */
    int (*step)(struct call *call, struct error *err);
    /* However the call ends, a failed `open` included. */
    void (*release)(struct call *call);
};

/* The table in operations.c. NULL if this agent does not know it. */
const struct operation *operation_find(uint8_t number);

void calls_receive(const struct frame *frame);
void calls_step(void);
void calls_drop_all(void);
bool calls_active(void);

/* A call's first message needs no asking. */
bool call_can_send(const struct call *call, size_t size);
void call_send(struct call *call, enum guest_data kind, struct cursor payload);
void call_send_parts(struct call *call, enum guest_data kind, const struct cursor *parts, size_t count);
void call_finish(struct call *call);
void call_consume(struct call *call, size_t cost);
/* Reads one piece from `fd` and sends it as DATA_BYTES. Returns its size, 0 at the end, or -errno. */
ssize_t call_send_from(struct call *call, int fd, size_t limit);

/* The same by way of an empty pipe, which spares the copying. -EINVAL if `fd` cannot be spliced. */
ssize_t call_splice_from(struct call *call, int fd, size_t limit, const int pipe_fds[2]);

static inline int malformed_request(struct error *err)
{
    return error_set(err, -EBADMSG, "the agent cannot read the server's request");
}
