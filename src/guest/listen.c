/* Start and attach: both follow a process's output to its end. */
#include "base/text.h"
#include "guest/loop.h"
#include "guest/operations.h"
#include "guest/process.h"

struct listen_call {
    struct call call;
    struct process *process;
    struct listener listener;
};

static int follow(struct listen_call *self, struct process *process, bool replay)
{
    self->process = process_hold(process);
    self->listener.position = replay ? process->output.oldest : process->output.end;
    list_append(&process->listeners, &self->listener.link);
    process_announce(process, &self->call);
    return CALL_CONTINUES;
}

static int start_open(struct call *call, struct cursor request, struct error *err)
{
    struct process *started;
    struct command command;

    if (!command_decode(request, &command))
        return malformed_request(err);
    if (*command.request_id)
        list_for_each (struct process, process, &processes, link)
            if (text_equal(process->command.request_id, command.request_id))
                return follow((struct listen_call *)call, process, true);

    int r = process_start(request, &started, err);
    return r < 0 ? r : follow((struct listen_call *)call, started, true);
}

static int attach_open(struct call *call, struct cursor payload, struct error *err)
{
    struct process_request request;
    struct process *process;
    int r = process_find_to_follow(payload, &request, &process, err);
    return r < 0 ? r : follow((struct listen_call *)call, process, request.replay);
}

static int listen_step(struct call *call, struct error *err)
{
    struct listen_call *self = (struct listen_call *)call;
    struct process *process = self->process;

    for (struct output_record record; output_get(&process->output, self->listener.position, &record);) {
        if (!call_can_send(call, record.size))
            return CALL_CONTINUES;
        if (!output_has_room(&process->output, self->listener.position))
            loop_again(); /* We were holding the process up. */
        call_send_parts(call, record.kind, record.parts, 2);
        self->listener.position = record.next;
    }
    return process->ended ? process_tell_exit(process, call) : CALL_CONTINUES;
}

static void listen_release(struct call *call)
{
    struct listen_call *self = (struct listen_call *)call;

    if (self->process)
        list_remove(&self->listener.link);
    process_drop(&self->process);
}

const struct operation start_operation = {.state_size = sizeof(struct listen_call),
                                          .open = start_open,
                                          .step = listen_step,
                                          .release = listen_release};
const struct operation attach_operation = {.state_size = sizeof(struct listen_call),
                                           .open = attach_open,
                                           .step = listen_step,
                                           .release = listen_release};
