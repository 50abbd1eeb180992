/* Listing, signalling and resizing processes. */
#include "guest/operations.h"
#include "guest/process.h"
#include "guest/spawn.h"

#include <signal.h>

struct list_call {
    struct call call;
    struct buffer items; /* blobs, made at once so that the list is of one moment */
    struct cursor unsent;
};

struct signal_call {
    struct call call;
    struct process *process;
};

static int list_open(struct call *call, struct cursor request, struct error *err)
{
    struct list_call *self = (struct list_call *)call;

    list_for_each (struct process, process, &processes, link) {
        _auto_buffer_ struct buffer item = {0};
        struct command command = process->command;

        if (process->exited)
            continue;
        command.sandbox_envs = (struct cursor){0};
        buffer_add_u32(&item, (uint32_t)process->pid);
        command_encode(&item, &command);
        buffer_add_blob(&self->items, buffer_cursor(&item));
    }
    self->unsent = buffer_cursor(&self->items);
    return CALL_CONTINUES;
}

static int list_step(struct call *call, struct error *err)
{
    struct list_call *self = (struct list_call *)call;

    for (struct cursor rest = self->unsent, item; cursor_blob(&rest, &item); self->unsent = rest) {
        if (!call_can_send(call, item.size))
            return CALL_CONTINUES;
        call_send(call, DATA_PROCESS, item);
    }
    return CALL_DONE;
}

static void list_release(struct call *call)
{
    buffer_free(&((struct list_call *)call)->items);
}

static int signal_open(struct call *call, struct cursor payload, struct error *err)
{
    struct process_request request;
    struct process *process;
    int r = process_find(payload, &request, &process, err);
    if (r < 0)
        return r;
    process_signal(process, (int)request.signal);
    if (request.signal != SIGKILL)
        return CALL_DONE;
    process->exit.killed_on_request = true;
    ((struct signal_call *)call)->process = process_hold(process);
    return CALL_CONTINUES;
}

/* A kill is answered once it has happened. */
static int signal_step(struct call *call, struct error *err)
{
    return ((struct signal_call *)call)->process->exited ? CALL_DONE : CALL_CONTINUES;
}

static void signal_release(struct call *call)
{
    process_drop(&((struct signal_call *)call)->process);
}

static int resize_open(struct call *call, struct cursor payload, struct error *err)
{
    struct process_request request;
    struct process *process;
    int r = process_find(payload, &request, &process, err);
    if (r < 0)
        return r;
    if (!process->command.has_terminal)
        return error_set(err, -EINVAL, "cannot resize process %d: it has no terminal", process->pid);
    if (process->input >= 0 && (r = terminal_resize(process->input, request.columns, request.rows)) < 0)
        return error_system(err, r, "resize the terminal of process %d", process->pid);
    return CALL_DONE;
}

const struct operation list_operation = {
    .state_size = sizeof(struct list_call), .open = list_open, .step = list_step, .release = list_release};
const struct operation signal_operation = {.state_size = sizeof(struct signal_call),
                                           .open = signal_open,
                                           .step = signal_step,
                                           .release = signal_release};
const struct operation resize_operation = {.state_size = sizeof(struct call), .open = resize_open};
