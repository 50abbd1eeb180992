/* The end of a command that no client follows. It is no listener, so the command runs as if unobserved. */
#include "base/text.h"
#include "guest/operations.h"
#include "guest/process.h"

struct await_call {
    struct call call;
    struct process *process;
    struct await_request wanted;
    uint64_t position, offset; /* of the next record */
    bool has_told_size;
};

static int await_open(struct call *call, struct cursor payload, struct error *err)
{
    struct await_call *self = (struct await_call *)call;

    if (!await_request_decode(payload, &self->wanted))
        return malformed_request(err);
    list_for_each (struct process, process, &processes, link) {
        if (text_equal(process->command.run, self->wanted.run)) {
            self->process = process_hold(process);
            process_announce(process, call);
            return CALL_CONTINUES;
        }
    }
    return error_set(err, -ESRCH, "the agent knows no such command");
}

static bool send_piece(struct await_call *self, const struct output_record *record)
{
    uint64_t offset = htole64(self->offset);
    const struct cursor parts[] = {cursor_of(&offset, sizeof offset), record->parts[0], record->parts[1]};

    if (!call_can_send(&self->call, sizeof offset + record->size))
        return false;
    call_send_parts(&self->call, DATA_EXCERPT, parts, record->size > 0 ? ARRAY_SIZE(parts) : 1);
    return true;
}

static int await_step(struct call *call, struct error *err)
{
    struct await_call *self = (struct await_call *)call;
    const struct process *process = self->process;
    const struct output *output = &process->output;

    if (self->position < output->oldest) {
        self->position = output->oldest;
        self->offset = output->size_dropped;
    }
    for (struct output_record record; output_get(output, self->position, &record);) {
        uint64_t after = self->offset + record.size;
        bool is_new = after > self->wanted.heard, is_of_start = self->offset < self->wanted.start_size;

        if (!is_of_start && !process->ended)
            return CALL_CONTINUES;
        if (is_new && (is_of_start || output->size - after < self->wanted.end_size) &&
            !send_piece(self, &record))
            return CALL_CONTINUES;
        self->position = record.next;
        self->offset = after;
    }
    if (process->ended && !self->has_told_size)
        self->has_told_size = send_piece(self, &(struct output_record){0});
    return self->has_told_size ? process_tell_exit(process, call) : CALL_CONTINUES;
}

static void await_release(struct call *call)
{
    process_drop(&((struct await_call *)call)->process);
}

const struct operation await_operation = {.state_size = sizeof(struct await_call),
                                          .open = await_open,
                                          .step = await_step,
                                          .release = await_release};
