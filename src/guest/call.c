#include "guest/call.h"

#include "base/memory.h"
#include "guest/link.h"

#include <fcntl.h>
#include <sys/mman.h>

static struct list calls = LIST_INIT(calls);
static uint8_t piece[CALL_PIECE_SIZE] __attribute__((aligned(4096)));
static bool piece_used;

static void release(struct call *call)
{
    list_remove(&call->link);
    if (call->operation->release)
        call->operation->release(call);
    free(call);
    if (list_empty(&calls) && piece_used) {
        madvise(piece, sizeof piece, MADV_DONTNEED);
        piece_used = false;
    }
}

static void send_end(uint32_t id, const struct error *failure)
{
    uint32_t code = htole32(failure ? (uint32_t)-failure->code : 0);
    struct cursor parts[] = {cursor_of(&code, sizeof code),
                             cursor_of_string(failure ? failure->message : "")};

    link_send(FRAME_END, 0, id, parts, ARRAY_SIZE(parts));
}

static void settle(struct call *call, int result, const struct error *err)
{
    if (result == CALL_CONTINUES)
        return;
    send_end(call->id, result < 0 ? err : NULL);
    release(call);
}

static void open_call(const struct frame *frame)
{
    const struct operation *operation = operation_find(frame->header.kind);
    struct error err;

    if (!operation) {
        error_write(&err, -ENOSYS, "this sandbox's agent is too old for operation %u: make a new sandbox",
                    frame->header.kind);
        send_end(frame->header.call, &err);
        return;
    }

    struct call *call = xcalloc(1, operation->state_size);
    size_t window = window_for(frame->header.kind);
    *call = (struct call){.operation = operation,
                          .id = frame->header.call,
                          .piece_size = WINDOW_PIECE(window),
                          .credit = window};
    list_append(&calls, &call->link);
    settle(call, operation->open(call, frame->payload, &err), &err);
}

static struct call *find(uint32_t id)
{
    list_for_each (struct call, call, &calls, link)
        if (call->id == id)
            return call;
    return NULL;
}

void calls_receive(const struct frame *frame)
{
    struct cursor payload = frame->payload;
    struct error err;
    uint32_t amount;

    if (frame->header.type == FRAME_OPEN) {
        open_call(frame);
        return;
    }

    struct call *call = find(frame->header.call);
    if (!call)
        return; /* It ended while the frame was on its way. */
    if (frame->header.type == FRAME_DATA && call->operation->receive)
        settle(call, call->operation->receive(call, payload, &err), &err);
    else if (frame->header.type == FRAME_FINISH)
        call->host_finished = true;
    else if (frame->header.type == FRAME_CREDIT && cursor_u32(&payload, &amount))
        call->credit += amount;
    else if (frame->header.type == FRAME_CANCEL)
        release(call);
}

void calls_step(void)
{
    struct error err;

    list_for_each (struct call, call, &calls, link)
        if (call->operation->step)
            settle(call, call->operation->step(call, &err), &err);

    /* Each gets its turn at being first to a congested link. */
    struct list *first = list_pop(&calls);
    if (first)
        list_append(&calls, first);
}

void calls_drop_all(void)
{
    list_for_each (struct call, call, &calls, link)
        release(call);
}

bool calls_active(void)
{
    return !list_empty(&calls);
}

bool call_can_send(const struct call *call, size_t size)
{
    return call->credit >= frame_cost(size) && !link_is_congested();
}

void call_send_parts(struct call *call, enum guest_data kind, const struct cursor *parts, size_t count)
{
    size_t size = 0;

    for (size_t i = 0; i < count; i++)
        size += parts[i].size;
    call->credit -= MIN_OF(call->credit, frame_cost(size));
    link_send(FRAME_DATA, kind, call->id, parts, count);
}

void call_send(struct call *call, enum guest_data kind, struct cursor payload)
{
    call_send_parts(call, kind, &payload, 1);
}

void call_finish(struct call *call)
{
    link_send(FRAME_FINISH, 0, call->id, NULL, 0);
}

void call_consume(struct call *call, size_t cost)
{
    call->consumed += cost;
    if (call->consumed < call->piece_size)
        return;

    uint32_t amount = htole32((uint32_t)call->consumed);
    link_send(FRAME_CREDIT, 0, call->id, &(struct cursor){(const uint8_t *)&amount, sizeof amount}, 1);
    call->consumed = 0;
}

ssize_t call_send_from(struct call *call, int fd, size_t limit)
{
    ssize_t n = read(fd, piece, MIN_OF(limit, call->piece_size));

    piece_used = true;
    if (n > 0)
        call_send(call, DATA_BYTES, cursor_of(piece, (size_t)n));
    return n < 0 ? -errno : n;
}

ssize_t call_splice_from(struct call *call, int fd, size_t limit, const int pipe_fds[2])
{
    ssize_t n = splice(fd, NULL, pipe_fds[1], NULL, MIN_OF(limit, call->piece_size), 0);

    if (n <= 0)
        return n < 0 ? -errno : 0;
    call->credit -= frame_cost((size_t)n);
    link_send_from_pipe(DATA_BYTES, call->id, pipe_fds[0], (size_t)n);
    return n;
}
