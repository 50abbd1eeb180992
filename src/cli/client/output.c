#include "cli/client/output.h"

#include "base/base64.h"
#include "cli/client/console.h"

#define NOT_FOUND ": command not found"

static int show_piece(const struct remote_process *process, struct cursor piece, struct error *err)
{
    return console_write(process->output_is_stderr ? STDERR_FILENO : STDOUT_FILENO, piece, err);
}

int output_explain_not_found(struct remote_process *process, const char *hint, struct error *err)
{
    _auto_buffer_ struct buffer shown = {0};
    int r = remote_process_read(process, err);
    struct cursor piece = buffer_cursor(&process->output), rest = piece, name;

    if (r <= 0)
        return r;
    if (cursor_accept(&rest, "hutch: ") && cursor_until(&rest, cursor_of_string(NOT_FOUND), &name)) {
        buffer_add_cursor(&shown, cursor_take(&piece, piece.size - rest.size));
        buffer_add_text(&shown, hint);
    }
    buffer_add_cursor(&shown, piece);
    return show_piece(process, buffer_cursor(&shown), err) ?: 1;
}

static int show_bytes(struct remote_process *process, struct error *err)
{
    int r;

    while ((r = remote_process_read(process, err)) > 0)
        if ((r = show_piece(process, buffer_cursor(&process->output), err)) < 0)
            break;
    return r;
}

static json_t *describe_output(const struct remote_process *process)
{
    _auto_buffer_ struct buffer data = {0};

    base64_encode(&data, buffer_cursor(&process->output));
    return json_pack("{ss ss}", "type", process->output_is_stderr ? "stderr" : "stdout", "data",
                     buffer_text(&data));
}

static int show_events(struct remote_process *process, struct error *err)
{
    json_t *start =
        json_pack("{ss ss sI}", "type", "start", "id", process->sandbox->id, "pid", (json_int_t)process->pid);
    int r = console_write_json(start, err);

    while (r == 0 && (r = remote_process_read(process, err)) > 0)
        if ((r = console_write_json(describe_output(process), err)) < 0)
            return r;
    if (r < 0)
        return r;

    json_t *reason = *process->ending ? json_text(process->ending) : NULL;
    return console_write_json(
        json_pack("{ss si so*}", "type", "end", "status", process->status, "reason", reason), err);
}

int output_show(struct remote_process *process, bool json, struct error *err)
{
    return json ? show_events(process, err) : show_bytes(process, err);
}
