#include "sandbox/channel_private.h"

#include <sys/mman.h>

/* Holds a whole window, and what wrapping wastes at its end and its start. */
#define RING_SIZE (CALL_WINDOW + 2 * CALL_PIECE_SIZE + 4 * KIB)

int guest_talks_nonsense(struct error *err)
{
    return error_set(err, -EPROTO, "the sandbox's agent sent a malformed answer");
}

static void detach(struct guest_call *call)
{
    list_remove(&call->link);
    call->channel->call_count--;
    call->channel->dial_count -= call->is_dial;
    call->channel = NULL;
    waiters_wake(&call->changed);
}

static void send_frame(struct guest_call *call, enum frame_type type, uint8_t kind, struct cursor payload)
{
    if (call->channel)
        channel_send(call->channel, (struct frame_header){.type = type, .kind = kind, .call = call->id},
                     payload);
}

static void cancel(struct guest_call *call)
{
    send_frame(call, FRAME_CANCEL, 0, (struct cursor){0});
    detach(call);
}

static int sandbox_is_gone(struct error *err)
{
    return error_set(err, -ESANDBOXGONE, "The sandbox was not found");
}

void channel_cut_calls(struct channel *channel)
{
    if (!channel)
        return;
    list_for_each (struct guest_call, call, &channel->calls, link) {
        sandbox_is_gone(&call->outcome);
        cancel(call);
    }
}

/* By these we steer our own waits, or have a gateway or a client send a request again: see api/failure.c. */
static bool is_ours_to_give(uint32_t number)
{
    static const uint32_t own[] = {ESANDBOXGONE, ECANCELED,   ETIMEDOUT, EREMOTE,
                                   ENODATA,      EINPROGRESS, EUSERS,    EKEYREJECTED};

    for (size_t i = 0; i < ARRAY_SIZE(own); i++)
        if (number == own[i])
            return true;
    return false;
}

static bool end(struct guest_call *call, struct cursor payload)
{
    uint32_t number;

    if (!cursor_u32(&payload, &number))
        return false;
    if (number > 4095 || is_ours_to_give(number))
        number = EIO;
    error_write(&call->outcome, -(int)number, "%.*s", (int)MIN_OF(payload.size, (size_t)ERROR_MESSAGE_SIZE),
                payload.data);
    detach(call);
    return true;
}

static bool deliver(struct guest_call *call, struct inbound_frame **frame)
{
    struct cursor payload = inbound_payload(*frame);
    uint32_t amount;

    waiters_wake(&call->changed);
    switch ((*frame)->header.type) {
    case FRAME_DATA:
        if (frame_cost(payload.size) > call->allowance)
            return false;
        call->allowance -= frame_cost(payload.size);
        list_append(&call->inbox, &take_pointer(frame)->link);
        return true;
    case FRAME_CREDIT:
        return cursor_u32(&payload, &amount) && (call->credit += amount) <= call->window;
    case FRAME_FINISH:
        call->guest_finished = true;
        return true;
    case FRAME_END:
        return end(call, payload);
    default:
        return false;
    }
}

bool guest_calls_deliver(struct channel *channel, struct inbound_frame *frame)
{
    _auto_free_ struct inbound_frame *owned = frame;

    list_for_each (struct guest_call, call, &channel->calls, link)
        if (call->id == frame->header.call)
            return deliver(call, &owned);
    return true; /* We cancelled it while the frame was on its way. */
}

static int wait_for_change(struct guest_call *call, struct error *err)
{
    int r = waiters_wait(&call->changed);

    if (r < 0)
        return error_set(
            err, r, r == -ETIMEDOUT ? "the sandbox did not answer in time" : "the request was cancelled");
    return 0;
}

static int outcome_of(const struct guest_call *call, struct error *err)
{
    if (call->outcome.code < 0)
        *err = call->outcome;
    return call->outcome.code;
}

static int wait_to_send(struct guest_call *call, size_t cost, struct error *err)
{
    int r = 0;

    while (r == 0 && call->channel && (call->credit < cost || call->channel->backlog.size > 0))
        r = wait_for_change(call, err);
    if (r < 0 || call->channel)
        return r;
    return outcome_of(call, err) ?: error_set(err, -EPIPE, "the sandbox takes no more bytes");
}

int guest_call_open(struct guest_call *call, struct channel *channel, enum guest_operation operation,
                    struct cursor request, struct error *err)
{
    if (!channel || channel->lost)
        return sandbox_is_gone(err);
    if (request.size > FRAME_PAYLOAD_MAX)
        return error_set(
            err, -E2BIG,
            "the command, its variables or the path take more than %llu KiB: put the text in a file",
            FRAME_PAYLOAD_MAX / KIB);
    /* Traffic to its ports must not lock its owner out. */
    if (channel->call_count >= CALLS_MAX || (operation == GUEST_DIAL && channel->dial_count >= CALLS_MAX / 2))
        return error_set(err, -EMFILE,
                         "the sandbox has %zu requests open, and may have %d, half of them to its ports: "
                         "close some streams",
                         channel->call_count, CALLS_MAX);

    size_t window = window_for(operation);

    *call = (struct guest_call){.channel = channel,
                                .id = ++channel->last_call_id,
                                .is_dial = operation == GUEST_DIAL,
                                .window = window,
                                .credit = window,
                                .allowance = window};
    list_init(&call->inbox);
    waiters_init(&call->changed);
    list_append(&channel->calls, &call->link);
    channel->call_count++;
    channel->dial_count += call->is_dial;

    int r = wait_to_send(call, 0, err);
    if (r == 0)
        send_frame(call, FRAME_OPEN, (uint8_t)operation, request);
    else if (call->channel)
        detach(call);
    return r;
}

void guest_call_close(struct guest_call *call)
{
    if (call->channel)
        cancel(call);
    free(call->current);
    if (call->ring)
        munmap(call->ring, RING_SIZE);
    for (struct list *link; call->inbox.next && (link = list_pop(&call->inbox));)
        free(container_of(link, struct inbound_frame, link));
    *call = (struct guest_call){0};
}

static void release_current(struct guest_call *call)
{
    if (!call->current)
        return;
    call->consumed += frame_cost(call->current->header.size);
    free(take_pointer(&call->current));
    if (call->consumed < WINDOW_PIECE(call->window))
        return;

    uint32_t amount = htole32((uint32_t)call->consumed);
    send_frame(call, FRAME_CREDIT, 0, cursor_of(&amount, sizeof amount));
    call->allowance += call->consumed;
    call->consumed = 0;
}

bool guest_call_would_wait(const struct guest_call *call)
{
    return list_empty(&call->inbox) && call->channel && !call->guest_finished;
}

int guest_call_receive(struct guest_call *call, struct guest_message *ret, struct error *err)
{
    release_current(call);
    while (guest_call_would_wait(call)) {
        int r = wait_for_change(call, err);

        if (r < 0)
            return r;
    }

    struct list *link = list_pop(&call->inbox);
    if (!link)
        return call->guest_finished ? 0 : outcome_of(call, err);
    call->current = container_of(link, struct inbound_frame, link);
    *ret = (struct guest_message){call->current->header.kind, inbound_payload(call->current)};
    return 1;
}

int guest_call_expect(struct guest_call *call, enum guest_data kind, struct cursor *ret, struct error *err)
{
    struct guest_message message;
    int r = guest_call_receive(call, &message, err);

    if (r < 0)
        return r;
    if (r == 0 || message.kind != kind)
        return guest_talks_nonsense(err);
    *ret = message.payload;
    return 0;
}

int guest_call_await_end(struct guest_call *call, struct error *err)
{
    struct guest_message ignored;
    int r;

    do
        r = guest_call_receive(call, &ignored, err);
    while (r > 0);
    return r;
}

/*
 * Credit comes back only for frames that the guest has read, so the ring never overtakes it. A guest can keep
 * hold of the pages, so they are this call's alone, and go back to the kernel and not to the heap.
 */
static void send_piece(struct guest_call *call, struct cursor piece)
{
    size_t size = FRAME_HEADER_SIZE + piece.size + 1;

    if (!call->ring && !call->is_dial && (call->sent += piece.size) > 4 * RING_SIZE) {
        void *ring = mmap(NULL, RING_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        call->ring = ring == MAP_FAILED ? NULL : ring;
    }
    if (!call->ring) {
        send_frame(call, FRAME_DATA, DATA_BYTES, piece);
        return;
    }
    if (call->ring_used + size > RING_SIZE)
        call->ring_used = 0;

    uint8_t *frame = call->ring + call->ring_used;
    frame_header_write((struct frame_header){FRAME_DATA, DATA_BYTES, call->id, (uint32_t)piece.size}, frame);
    memcpy(frame + FRAME_HEADER_SIZE, piece.data, piece.size);
    frame[size - 1] = FRAME_TRAILER;
    call->ring_used += size;
    channel_lend(call->channel, cursor_of(frame, size));
}

int guest_call_send(struct guest_call *call, struct cursor bytes, struct error *err)
{
    while (bytes.size > 0) {
        struct cursor piece = cursor_take(&bytes, WINDOW_PIECE(call->window));
        int r = wait_to_send(call, frame_cost(piece.size), err);

        if (r < 0)
            return r;
        call->credit -= frame_cost(piece.size);
        send_piece(call, piece);
    }
    return 0;
}

void guest_call_finish(struct guest_call *call)
{
    send_frame(call, FRAME_FINISH, 0, (struct cursor){0});
}
