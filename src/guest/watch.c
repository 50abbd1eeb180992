/* The two ways to follow a watcher: a stream, or polls of a named one. */
#include "guest/loop.h"
#include "guest/operations.h"
#include "guest/watcher.h"

struct stream_call {
    struct call call;
    struct watcher *watcher;
};

struct poll_call {
    struct call call;
    struct buffer events;
};

static void send_events(struct call *call, struct buffer *events)
{
    struct cursor unsent = buffer_cursor(events);

    for (struct cursor rest = unsent, event; cursor_blob(&rest, &event) && call_can_send(call, event.size);
         unsent = rest) {
        call_send(call, DATA_EVENT, event);
        loop_again(); /* The watcher may have stopped reading for lack of room. */
    }
    buffer_drop_front(events, events->size - unsent.size);
}

static int make_watcher(struct cursor payload, struct watcher **ret, struct error *err)
{
    _auto_(file_target_free) struct file_target target = {0};
    int r = file_target_decode(payload, &target, err);

    return r < 0 ? r : watcher_new(&target, ret, err);
}

static int find_watcher(struct cursor payload, struct watcher **ret, struct error *err)
{
    struct file_request request;

    if (!file_request_decode(payload, &request))
        return malformed_request(err);
    *ret = watcher_find(request.name);
    return *ret ? 0 : error_set(err, -ENOENT, "watcher with id '%s' not found", request.name);
}

static int report_failure(const struct watcher *watcher, struct error *err)
{
    if (watcher->events.size > 0 || watcher->failure.code == 0)
        return CALL_CONTINUES;
    *err = watcher->failure;
    return err->code;
}

static int watch_open(struct call *call, struct cursor payload, struct error *err)
{
    int r = make_watcher(payload, &((struct stream_call *)call)->watcher, err);

    if (r < 0)
        return r;
    call_send(call, DATA_STARTED, (struct cursor){0});
    return CALL_CONTINUES;
}

static int watch_step(struct call *call, struct error *err)
{
    struct watcher *watcher = ((struct stream_call *)call)->watcher;

    send_events(call, &watcher->events);
    return report_failure(watcher, err);
}

static void watch_release(struct call *call)
{
    watcher_free(&((struct stream_call *)call)->watcher);
}

static int add_open(struct call *call, struct cursor payload, struct error *err)
{
    struct watcher *watcher;
    int r = make_watcher(payload, &watcher, err);

    return r < 0 ? r : CALL_DONE;
}

static int poll_open(struct call *call, struct cursor payload, struct error *err)
{
    struct watcher *watcher;
    int r = find_watcher(payload, &watcher, err);

    if (r < 0)
        return r;
    watchers_collect();
    r = report_failure(watcher, err);
    ((struct poll_call *)call)->events = watcher->events;
    watcher->events = (struct buffer){0};
    return r;
}

static int poll_step(struct call *call, struct error *err)
{
    struct buffer *events = &((struct poll_call *)call)->events;

    send_events(call, events);
    return events->size == 0 ? CALL_DONE : CALL_CONTINUES;
}

static void poll_release(struct call *call)
{
    buffer_free(&((struct poll_call *)call)->events);
}

static int remove_open(struct call *call, struct cursor payload, struct error *err)
{
    _auto_(watcher_free) struct watcher *watcher = NULL;
    int r = find_watcher(payload, &watcher, err);

    return r < 0 ? r : CALL_DONE;
}

const struct operation watch_operation = {.state_size = sizeof(struct stream_call),
                                          .open = watch_open,
                                          .step = watch_step,
                                          .release = watch_release};
const struct operation watcher_add_operation = {.state_size = sizeof(struct call), .open = add_open};
const struct operation watcher_poll_operation = {
    .state_size = sizeof(struct poll_call), .open = poll_open, .step = poll_step, .release = poll_release};
const struct operation watcher_remove_operation = {.state_size = sizeof(struct call), .open = remove_open};
