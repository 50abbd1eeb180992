#include "api/e2b/envd.h"
#include "api/e2b/handlers.h"
#include "api/e2b/process.h"
#include "api/e2b/rpc.h"
#include "api/recorder.h"
#include "base/base64.h"
#include "base/text.h"

#include <signal.h>

static json_t *describe_process(struct cursor message)
{
    struct command command;
    const char *argument;
    uint32_t pid;

    if (!cursor_u32(&message, &pid) || !command_decode(message, &command) ||
        !cursor_string(&command.arguments, &argument))
        return NULL;

    json_t *arguments = json_array();
    json_t *config = json_pack("{so so so}", "cmd", json_text(argument), "args", arguments, "envs",
                               envd_describe_envs(command.envs));
    json_t *process = json_pack("{sI so}", "pid", (json_int_t)pid, "config", config);
    while (cursor_string(&command.arguments, &argument))
        json_array_append_new(arguments, json_text(argument));
    if (*command.cwd)
        json_object_set_new(config, "cwd", json_text(command.cwd));
    if (*command.tag)
        json_object_set_new(process, "tag", json_text(command.tag));
    return process;
}

int handle_process_list(struct request *request, struct error *err)
{
    _auto_call_ struct guest_call call = {0};
    int r;

    if ((r = rpc_begin(request, err)) < 0 || (r = guest_call_open(&call, sandbox_channel(request->sandbox),
                                                                  GUEST_LIST, (struct cursor){0}, err)) < 0)
        return r;
    return rpc_reply_list(request, "processes", &call, DATA_PROCESS, describe_process, err);
}

static int ask(struct request *request, enum guest_operation operation,
               const struct process_request *selector, struct error *err)
{
    _auto_call_ struct guest_call call = {0};
    int r;

    if ((r = process_call_open(request, &call, operation, selector, err)) < 0 ||
        (r = guest_call_await_end(&call, err)) < 0)
        return r;
    return rpc_reply(request, json_object());
}

/* Protobuf's JSON gives an enum by name or by number. */
static int read_signal(const json_t *message, uint32_t *ret, struct error *err)
{
    static const struct {
        const char *name;
        uint32_t number;
    } signals[] = {{"SIGNAL_SIGKILL", SIGKILL},
                   {"SIGNAL_SIGTERM", SIGTERM},
                   {"SIGNAL_SIGINT", SIGINT},
                   {"SIGNAL_SIGHUP", SIGHUP}};
    const json_t *given = json_object_get(message, "signal");

    for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
        if (text_equal(json_string_value(given) ?: "", signals[i].name) ||
            json_integer_value(given) == signals[i].number) {
            *ret = signals[i].number;
            return 0;
        }
    }
    return error_set(err, -EINVAL,
                     "signal must be SIGNAL_SIGKILL, SIGNAL_SIGTERM, SIGNAL_SIGINT or SIGNAL_SIGHUP");
}

int handle_send_signal(struct request *request, struct error *err)
{
    struct process_request selector;

    if (rpc_begin(request, err) < 0 || process_read_selector(request->body, &selector, err) < 0 ||
        read_signal(request->body, &selector.signal, err) < 0)
        return err->code;
    json_object_update_new(recorder_facts(request),
                           json_pack("{sI ss* ss}", "pid", (json_int_t)selector.pid, "tag", selector.tag,
                                     "signal", sigabbrev_np((int)selector.signal)));

    int r = ask(request, GUEST_SIGNAL, &selector, err);
    buffer_printf(&request->subject, " SIG%s", sigabbrev_np((int)selector.signal));
    return r;
}

int handle_process_update(struct request *request, struct error *err)
{
    struct process_request selector;
    int r;

    if ((r = rpc_begin(request, err)) < 0 || (r = process_read_selector(request->body, &selector, err)) < 0 ||
        (r = process_read_terminal(request->body, &selector.columns, &selector.rows, err)) < 0)
        return r;
    return r > 0 ? ask(request, GUEST_RESIZE, &selector, err)
                 : error_set(err, -EINVAL, "pty is missing: give the terminal's new size");
}

int handle_close_stdin(struct request *request, struct error *err)
{
    struct process_request selector;

    if (rpc_begin(request, err) < 0 || process_read_selector(request->body, &selector, err) < 0)
        return err->code;
    return ask(request, GUEST_CLOSE_INPUT, &selector, err);
}

static int open_input(struct request *request, const json_t *message, struct guest_call *call,
                      struct error *err)
{
    struct process_request selector;
    int r = process_read_selector(message, &selector, err);

    return r < 0 ? r : process_call_open(request, call, GUEST_INPUT, &selector, err);
}

/* A process has one input, so "stdin" and "pty" both lead there. */
static int send_input(const json_t *message, struct guest_call *call, struct error *err)
{
    _auto_buffer_ struct buffer bytes = {0};
    const char *encoded = NULL;
    json_t *input = NULL;

    if (json_field_object(message, "input", &input, err) < 0 ||
        json_field_string(input, "stdin", &encoded, err) < 0 ||
        json_field_string(input, "pty", &encoded, err) < 0)
        return err->code;
    if (!encoded || !base64_decode(&bytes, cursor_of_string(encoded)))
        return error_set(err, -EINVAL, "input must have stdin or pty, in base64");
    return guest_call_send(call, buffer_cursor(&bytes), err);
}

static int finish_input(struct guest_call *call, struct error *err)
{
    guest_call_finish(call);
    return guest_call_await_end(call, err);
}

int handle_send_input(struct request *request, struct error *err)
{
    _auto_call_ struct guest_call call = {0};

    if (rpc_begin(request, err) < 0 || open_input(request, request->body, &call, err) < 0 ||
        send_input(request->body, &call, err) < 0 || finish_input(&call, err) < 0)
        return err->code;
    return rpc_reply(request, json_object());
}

int handle_stream_input(struct request *request, struct error *err)
{
    _auto_call_ struct guest_call call = {0};
    json_t *event = NULL;
    int r;

    if (rpc_stream_begin(request, err) < 0 || json_field_object(request->body, "start", &event, err) < 0)
        return err->code;
    if (!event)
        return error_set(err, -EINVAL, "the first frame must be a start, naming the process");
    if ((r = open_input(request, event, &call, err)) < 0)
        return r;
    http_cancel_on_hangup(request->http);

    while ((r = rpc_stream_read(request, err)) > 0) {
        event = NULL;
        if ((r = json_field_object(request->body, "data", &event, err)) < 0 ||
            (event && (r = send_input(event, &call, err)) < 0))
            return r;
    }
    if (r < 0 || (r = finish_input(&call, err)) < 0)
        return r;
    rpc_stream_add(request, json_object());
    return rpc_stream_end(request, NULL);
}
