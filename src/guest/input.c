/* A process's standard input, or its terminal's keyboard. */
#include "guest/backlog.h"
#include "guest/operations.h"
#include "guest/process.h"

struct input_call {
    struct call call;
    struct process *process;
    struct backlog backlog;
};

static int input_is_closed(const struct process *process, struct error *err)
{
    if (process->exited)
        return error_set(err, -ESRCH, "process with pid %d not found: it has exited", process->pid);
    if (!process->command.has_stdin && !process->command.has_terminal)
        return error_set(err, -EPIPE,
                         "the stdin of process %d is not enabled: start it with stdin set to true",
                         process->pid);
    return error_set(err, -EPIPE, "the stdin of process %d is closed", process->pid);
}

static int input_open(struct call *call, struct cursor payload, struct error *err)
{
    struct process_request request;
    struct process *process;
    int r = process_find(payload, &request, &process, err);

    if (r < 0)
        return r;
    if (process->input < 0)
        return input_is_closed(process, err);
    ((struct input_call *)call)->process = process_hold(process);
    return CALL_CONTINUES;
}

static int input_receive(struct call *call, struct cursor payload, struct error *err)
{
    backlog_add(&((struct input_call *)call)->backlog, payload);
    return CALL_CONTINUES;
}

static int input_step(struct call *call, struct error *err)
{
    struct input_call *self = (struct input_call *)call;
    int r = backlog_write(&self->backlog, call, self->process->input);

    if (r < 0)
        return input_is_closed(self->process, err);
    return r > 0 && call->host_finished ? CALL_DONE : CALL_CONTINUES;
}

static void input_release(struct call *call)
{
    struct input_call *self = (struct input_call *)call;

    backlog_free(&self->backlog);
    process_drop(&self->process);
}

static int close_input_open(struct call *call, struct cursor payload, struct error *err)
{
    struct process_request request;
    struct process *process;
    int r = process_find(payload, &request, &process, err);

    if (r < 0)
        return r;
    if (process->command.has_terminal)
        return error_set(err, -EINVAL,
                         "process %d has a terminal, whose input cannot be closed: send Ctrl-D (0x04)",
                         process->pid);
    close_fd(&process->input);
    return CALL_DONE;
}

const struct operation input_operation = {
    .state_size = sizeof(struct input_call),
    .open = input_open,
    .receive = input_receive,
    .step = input_step,
    .release = input_release,
};
const struct operation close_input_operation = {.state_size = sizeof(struct call), .open = close_input_open};
