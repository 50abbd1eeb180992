#include "sandbox/unheard.h"

#include "base/memory.h"
#include "base/text.h"
#include "sandbox/fence.h"
#include "sandbox/lifecycle.h"

/* A hostile agent can say that no command ever ends. Half of a channel's calls are for traffic. */
#define AWAITED_MAX (CALLS_MAX / 4)
/* The agent's records are whole, so they reach past what is wanted. */
#define PIECES_SLACK FRAME_PAYLOAD_MAX

struct unheard {
    struct sandbox *sandbox;
    char *type, *actor, *run;
    json_t *data;
    int64_t since_ms;
    struct excerpt output;
};

static size_t kept_size(void)
{
    return this_server->config.audit.output_size;
}

static bool take_piece(struct excerpt *output, struct cursor piece)
{
    uint64_t offset;

    if (!cursor_u64(&piece, &offset) || offset > INT64_MAX / 2)
        return false;
    if (offset > output->size)
        excerpt_skip(output, offset - output->size);
    cursor_take(&piece, output->size - offset);
    excerpt_add(output, piece, kept_size());
    return true;
}

static int hear_to_end(struct unheard *self, struct command_exit *ret, struct error *err)
{
    _auto_buffer_ struct buffer request = {0};
    _auto_call_ struct guest_call call = {0};
    struct guest_message message;
    uint32_t pid;

    await_request_encode(&request, &(struct await_request){self->run, self->output.size,
                                                           kept_size() - kept_size() / 2, kept_size() / 2});
    if (guest_call_open(&call, sandbox_channel(self->sandbox), GUEST_AWAIT, buffer_cursor(&request), err) <
            0 ||
        guest_call_expect(&call, DATA_STARTED, &message.payload, err) < 0)
        return err->code;
    if (cursor_u32(&message.payload, &pid))
        json_object_set_new(self->data, "pid", json_integer(pid));

    for (size_t taken = 0; taken <= kept_size() + PIECES_SLACK;) {
        int r = guest_call_receive(&call, &message, err);

        if (r < 0)
            return r;
        if (r > 0 && message.kind == DATA_EXITED && command_exit_decode(message.payload, ret))
            return 0;
        if (r == 0 || message.kind != DATA_EXCERPT || !take_piece(&self->output, message.payload))
            break;
        taken += MAX_OF(message.payload.size - sizeof(uint64_t), (size_t)1);
    }
    return guest_talks_nonsense(err);
}

/* A pause cuts the call, and a hibernation or a rollback gives the sandbox another channel. */
static int hear_across_pauses(struct unheard *self, struct command_exit *ret, struct error *err)
{
    int r = -ESANDBOXGONE;

    while (r == -ESANDBOXGONE && sandbox_await_channel(self->sandbox))
        r = hear_to_end(self, ret, err);
    if (r == -ESANDBOXGONE && self->sandbox->state == SANDBOX_GONE)
        return error_set(err, r,
                         sandbox_is_fenced(self->sandbox)
                             ? "the sandbox is on another node, which records the end"
                             : "the sandbox ended first");
    if (r == -ESANDBOXGONE || r == -ESRCH)
        return error_set(
            err, r, "it was lost: the sandbox was paused without memory or rolled back, or it never started");
    return r == -ENOSYS
               ? error_set(err, r, "the client left, and the sandbox's agent is too old to tell the rest")
               : r;
}

static void await(void *argument)
{
    _auto_free_ struct unheard *self = argument;
    _auto_sandbox_ struct sandbox *sandbox = self->sandbox;
    _auto_free_ char *type = self->type, *actor = self->actor, *run = self->run;
    struct command_exit exit = {0};
    struct error err;

    int r =
        ++sandbox->unheard_count > AWAITED_MAX
            ? error_set(&err, -EMFILE, "the client left, and %d commands of the sandbox are awaited already",
                        AWAITED_MAX)
            : hear_across_pauses(self, &exit, &err);
    sandbox->unheard_count--;

    uint64_t since_start_ms = (uint64_t)MAX_OF(0, clock_unix_ms() - self->since_ms);
    json_object_set_new(self->data, "duration_ms",
                        json_integer((json_int_t)(since_start_ms - MIN_OF(since_start_ms, exit.ago_ms))));
    if (r < 0)
        json_object_set_new(self->data, "error", json_text(err.message));
    else
        audit_describe_exit(&exit, self->data);

    struct audit_event event = sandbox_event(sandbox, type, actor, self->data);
    event.output = excerpt_finish(&self->output, kept_size(), self->data);
    event.due = run;
    audit_record(event);
    excerpt_free(&self->output);
}

bool unheard_can_await(const char *type)
{
    return text_equal(type, "process.end") || text_equal(type, "terminal.end");
}

void unheard_await(struct sandbox *sandbox, struct audit_event end, int64_t since_ms, struct excerpt *heard)
{
    struct unheard *self = xmalloc(sizeof *self);

    *self = (struct unheard){sandbox_ref(sandbox),
                             xstrdup(end.type),
                             xstrdup(end.actor),
                             xstrdup(end.due),
                             end.data,
                             since_ms,
                             *heard};
    *heard = (struct excerpt){0};
    fiber_spawn(await, self);
}
