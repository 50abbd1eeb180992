#include "sandbox/run.h"

#define SAID_SIZE_MAX 400

void keep_tail(struct buffer *tail, struct cursor bytes, size_t limit)
{
    cursor_skip(&bytes, bytes.size - MIN_OF(bytes.size, 2 * limit));
    buffer_add_cursor(tail, bytes);
    if (tail->size <= limit)
        return;
    buffer_drop_front(tail, tail->size - limit);

    const uint8_t *line_end = memchr(tail->data, '\n', tail->size - 1);
    if (line_end)
        buffer_drop_front(tail, (size_t)(line_end - tail->data) + 1);
}

static int next_output(struct source *source, struct cursor *ret, struct error *err)
{
    struct run *run = container_of(source, struct run, output);
    struct guest_message message;

    while (!run->has_exited) {
        int r = guest_call_receive(&run->call, &message, err);

        if (r <= 0)
            return r ?: guest_talks_nonsense(err);
        if (message.kind == DATA_EXITED) {
            if (!(run->has_exited = command_exit_decode(message.payload, &run->exit)))
                return guest_talks_nonsense(err);
        } else if (message.payload.size == 0) {
            continue;
        } else if (message.kind == DATA_STDOUT || run->merges_outputs) {
            *ret = message.payload;
            return 1;
        } else if (run->hear) {
            run->hear(run, message.payload);
        } else {
            keep_tail(&run->said, message.payload, SAID_SIZE_MAX);
        }
    }
    return 0;
}

int run_start(struct run *run, struct channel *channel, json_t *arguments, struct command command,
              struct error *err)
{
    _auto_buffer_ struct buffer list = {0}, encoded = {0};
    struct cursor started;

    for (size_t i = 0; i < json_array_size(arguments); i++)
        buffer_add_string(&list, json_string_value(json_array_get(arguments, i)) ?: "");
    json_decref(arguments);
    command.arguments = buffer_cursor(&list);
    command_encode(&encoded, &command);
    run->output.next = next_output;
    if (guest_call_open(&run->call, channel, GUEST_START, buffer_cursor(&encoded), err) < 0 ||
        guest_call_expect(&run->call, DATA_STARTED, &started, err) < 0)
        return err->code;
    return cursor_u32(&started, &run->pid) ? 0 : guest_talks_nonsense(err);
}

int run_start_as_root(struct run *run, struct channel *channel, json_t *arguments, struct error *err)
{
    return run_start(run, channel, arguments, (struct command){.user = "0:0", .cwd = "/", .has_stdin = true},
                     err);
}

static int open_call(struct run *run, struct guest_call *call, enum guest_operation operation,
                     struct error *err)
{
    _auto_buffer_ struct buffer encoded = {0};

    process_request_encode(&encoded, &(struct process_request){.pid = run->pid});
    /* Its own call loses the channel before that is freed. */
    return guest_call_open(call, run->call.channel, operation, buffer_cursor(&encoded), err);
}

int run_feed(struct run *run, struct source *input, struct error *err)
{
    _auto_call_ struct guest_call sending = {0}, closing = {0};
    struct cursor piece;
    int r = open_call(run, &sending, GUEST_INPUT, err), more;

    while (r == 0 && (more = source_next(input, &piece, err)) != 0) {
        if (more < 0)
            return more;
        r = guest_call_send(&sending, piece, err);
    }
    if (r == 0) {
        guest_call_finish(&sending);
        r = guest_call_await_end(&sending, err) ?: open_call(run, &closing, GUEST_CLOSE_INPUT, err) ?: guest_call_await_end(&closing, err);
    }
    return r == -EPIPE || r == -ESRCH || r == -ESANDBOXGONE ? 0 : r;
}

int run_judge_exit(const struct run *run, struct error *err)
{
    if (run->exit.out_of_memory)
        return error_set(err, -EIO, "ran out of memory");
    if (run->exit.signal != 0)
        return error_set(err, -EIO, "was ended by signal %u", run->exit.signal);
    return run->exit.code != 0 ? error_set(err, -EIO, "exited with code %u", run->exit.code) : 0;
}

int run_finish(struct run *run, struct error *err)
{
    struct cursor ignored;
    int r;

    while ((r = source_next(&run->output, &ignored, err)) > 0)
        ;
    if (r < 0 || run_judge_exit(run, err) == 0)
        return r;

    const struct error how = *err;
    struct cursor said = cursor_trim(buffer_cursor(&run->said));
    return said.size > 0 ? error_set(err, -EIO, "%.*s", (int)said.size, said.data)
                         : error_set(err, -EIO, "a helper program %.100s", how.message);
}

int run_finish_pipe(struct run *from, struct run *to, struct error *err)
{
    if (from->has_exited)
        return run_finish(from, err) ?: run_finish(to, err);
    return run_finish(to, err) ?: run_finish(from, err);
}

void run_close(struct run *run)
{
    guest_call_close(&run->call);
    buffer_free(&run->said);
}

static int next_bytes(struct source *source, struct cursor *ret, struct error *err)
{
    struct cursor *rest = &container_of(source, struct bytes_source, source)->rest;

    *ret = cursor_take(rest, rest->size);
    return ret->size > 0;
}

struct bytes_source source_of_bytes(struct cursor bytes)
{
    return (struct bytes_source){{next_bytes}, bytes};
}
