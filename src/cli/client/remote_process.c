#include "cli/client/remote_process.h"

#include "base/base64.h"
#include "base/text.h"
#include "cli/client/command.h"
#include "cli/client/input.h"

#include <signal.h>

/* Keeps proxies from closing the stream of a silent command. */
#define KEEPALIVE_FIELD "Keepalive-Ping-Interval: 30\r\n"
#define EXIT_STATUS_MAX 255

json_t *remote_process_selector(uint32_t pid)
{
    return json_pack("{sI}", "pid", (json_int_t)pid);
}

json_t *remote_process_pty(struct winsize size)
{
    return json_pack("{s{si si}}", "size", "cols", size.ws_col, "rows", size.ws_row);
}

static int next_event(struct remote_process *process, json_t **ret, struct error *err)
{
    _auto_json_ json_t *message = NULL;
    int r = client_stream_receive(&process->events, &message, err);

    if (r <= 0)
        return r < 0 ? r : error_set(err, -EPROTO, "the server did not say how the command ended");
    *ret = json_incref(json_object_get(message, "event"));
    return 0;
}

static int open_events(struct remote_process *process, const struct remote_sandbox *sandbox,
                       const char *procedure, const char *fields, json_t *request, struct error *err)
{
    _auto_json_ json_t *owned = request;
    int r;

    process->sandbox = sandbox;
    if ((r = client_stream_open(&process->events, sandbox, procedure, fields, err)) < 0 ||
        (r = client_stream_send(&process->events, take_pointer(&owned), true, err)) < 0)
        return r;
    while (process->pid == 0) {
        _auto_json_ json_t *event = NULL;

        if ((r = next_event(process, &event, err)) < 0)
            return r;
        process->pid = (uint32_t)json_integer_value(json_object_get(json_object_get(event, "start"), "pid"));
    }
    return 0;
}

int remote_process_start(struct remote_process *process, const struct remote_sandbox *sandbox,
                         json_t *request, struct error *err)
{
    return open_events(process, sandbox, "/process.Process/Start", KEEPALIVE_FIELD, request, err);
}

int remote_process_replay(struct remote_process *process, const struct remote_sandbox *sandbox, uint32_t pid,
                          struct error *err)
{
    return open_events(process, sandbox, "/process.Process/Connect", KEEPALIVE_FIELD "Hutch-Replay: true\r\n",
                       json_pack("{so}", "process", remote_process_selector(pid)), err);
}

void remote_process_close(struct remote_process *process)
{
    client_stream_close(&process->events);
    buffer_free(&process->output);
}

/* The protocol names a signal only in words, as in "signal: killed". */
static int status_of_signal(const char *ending)
{
    const char *name = text_after(ending, "signal: ");

    for (int signal = 1; name && signal < NSIG; signal++) {
        const char *rest = text_after_nocase(name, strsignal(signal));

        if (rest && (!*rest || text_after(rest, " (")))
            return EXIT_BY_SIGNAL + signal;
    }
    return EXIT_STATUS_MAX;
}

static void note_end(struct remote_process *process, const json_t *end)
{
    json_int_t code = json_integer_value(json_object_get(end, "exitCode"));

    snprintf(process->ending, sizeof process->ending, "%s", reply_text(end, "error"));
    process->ending[strcspn(process->ending, "\n")] = '\0'; /* The other lines came as output too. */
    process->status = code < 0 ? status_of_signal(process->ending) : (int)MIN_OF(code, EXIT_STATUS_MAX);
}

int remote_process_read(struct remote_process *process, struct error *err)
{
    for (buffer_truncate(&process->output, 0); process->output.size == 0;) {
        _auto_json_ json_t *event = NULL;
        int r = next_event(process, &event, err);

        if (r < 0)
            return r;
        if (json_object_get(event, "end")) {
            note_end(process, json_object_get(event, "end"));
            return 0;
        }

        const json_t *data = json_object_get(event, "data");
        const json_t *errors = json_object_get(data, "stderr");
        const json_t *text = errors ?: json_object_get(data, "stdout") ?: json_object_get(data, "pty");
        process->output_is_stderr = errors != NULL;
        if (!base64_decode(&process->output, cursor_of(json_string_value(text), json_string_length(text))))
            return error_set(err, -EPROTO, "the server sent output that is not base64");
    }
    return 1;
}

int remote_process_signal(const struct remote_process *process, int signal, struct error *err)
{
    const char *name = signal == SIGHUP   ? "SIGNAL_SIGHUP"
                       : signal == SIGINT ? "SIGNAL_SIGINT"
                                          : "SIGNAL_SIGTERM";
    json_t *request = json_pack("{so ss}", "process", remote_process_selector(process->pid), "signal", name);

    return remote_sandbox_call(process->sandbox, "/process.Process/SendSignal", request, NULL, err);
}

int remote_process_resize(const struct remote_process *process, struct winsize size, struct error *err)
{
    json_t *request = json_pack("{so so}", "process", remote_process_selector(process->pid), "pty",
                                remote_process_pty(size));

    return remote_sandbox_call(process->sandbox, "/process.Process/Update", request, NULL, err);
}

int remote_process_close_stdin(const struct remote_process *process, struct error *err)
{
    json_t *request = json_pack("{so}", "process", remote_process_selector(process->pid));

    return remote_sandbox_call(process->sandbox, "/process.Process/CloseStdin", request, NULL, err);
}

int remote_process_run_tool(const struct remote_sandbox *sandbox, const char *program, json_t *arguments,
                            struct error *err)
{
    return remote_process_feed_tool(sandbox, program, arguments, NULL, err);
}

int remote_process_feed_tool(const struct remote_sandbox *sandbox, const char *program, json_t *arguments,
                             struct input_source *input, struct error *err)
{
    _auto_process_ struct remote_process process = {0};
    _auto_buffer_ struct buffer printed = {0};
    json_t *request = json_pack("{s{ss so ss} sb}", "process", "cmd", program, "args", arguments, "cwd", "/",
                                "stdin", input != NULL);

    int r = remote_process_start(&process, sandbox, request, err);
    if (r < 0 || (input && (r = input_feed(&process, input, err)) < 0))
        return r;
    while ((r = remote_process_read(&process, err)) > 0)
        if (printed.size < ERROR_MESSAGE_SIZE)
            buffer_add_cursor(&printed, buffer_cursor(&process.output));
    if (r < 0 || process.status == 0)
        return r;

    const char *reason = printed.size > 0 ? buffer_text(&printed) : process.ending;
    return error_set(err, -EREMOTEIO, "%.*s", (int)strcspn(reason, "\n"), reason);
}
