#include "api/e2b/create_options.h"
#include "api/e2b/envd.h"
#include "api/e2b/handlers.h"
#include "api/e2b/process.h"
#include "api/e2b/rpc.h"
#include "api/gate.h"
#include "api/recorder.h"
#include "audit/record.h"
#include "base/text.h"
#include "sandbox/travel.h"

/* Linux's limit for one argument or variable, with its NUL. */
#define STRING_SIZE_MAX (128 * KIB)
#define ARGUMENTS_SHOWN KIB

struct command_parts {
    struct buffer user;
    struct buffer cwd;
    struct buffer arguments;
    struct buffer sandbox_envs;
    struct buffer envs;
};

static void command_parts_free(struct command_parts *parts)
{
    buffer_free(&parts->user);
    buffer_free(&parts->cwd);
    buffer_free(&parts->arguments);
    buffer_free(&parts->sandbox_envs);
    buffer_free(&parts->envs);
}

static int add_string(struct buffer *list, const char *name, const char *text, struct error *err)
{
    size_t start = list->size;

    if (name)
        buffer_printf(list, "%s=", name);
    text_add_unicode_as_bytes(list, cursor_of_string(text));
    buffer_add_u8(list, 0);
    if (list->size - start > STRING_SIZE_MAX)
        return error_set(err, -E2BIG,
                         "an argument or variable of the command is larger than the 128 KiB that Linux "
                         "allows: put the text in a file");
    return 0;
}

static int read_config(const json_t *config, struct command_parts *parts, struct error *err)
{
    json_t *arguments = NULL, *envs = NULL, *item;
    const char *program = "", *name;
    size_t i;

    if (json_field_string(config, "cmd", &program, err) < 0 ||
        json_field_array(config, "args", &arguments, err) < 0 ||
        json_field_string_map(config, "envs", &envs, err) < 0 ||
        check_variable_names(envs, "envs", err) < 0 ||
        envd_bytes_field(config, "cwd", &parts->cwd, err) < 0 ||
        add_string(&parts->arguments, NULL, program, err) < 0)
        return err->code;
    if (!*program)
        return error_set(err, -EINVAL, "process.cmd is missing: name the program to run");

    json_array_foreach (arguments, i, item) {
        if (!json_is_string(item))
            return error_set(err, -EINVAL, "args must hold strings");
        if (add_string(&parts->arguments, NULL, json_string_value(item), err) < 0)
            return err->code;
    }
    json_object_foreach (envs, name, item)
        if (add_string(&parts->envs, name, json_string_value(item), err) < 0)
            return err->code;
    return 0;
}

static void note_command(struct request *request, const struct command *command)
{
    struct cursor arguments = command->arguments;

    buffer_printf(&request->subject, "as %s:", command->user);
    for (const char *argument;
         cursor_string(&arguments, &argument) && request->subject.size < ARGUMENTS_SHOWN;)
        buffer_printf(&request->subject, " %.*s", (int)ARGUMENTS_SHOWN, argument);
}

/* Only the names of its variables, whose values are often secret. */
static void audit_command(struct request *request, const struct command *command, json_t *config)
{
    json_t *arguments = json_array(), *names = audit_names_of(json_object_get(config, "envs"));
    const char *text;

    for (struct cursor rest = command->arguments; cursor_string(&rest, &text);)
        json_array_append_new(arguments, json_text(text));
    json_object_update_new(recorder_facts(request),
                           json_pack("{so so so so sb}", "command", arguments, "user",
                                     json_text(command->user), "cwd", json_text(command->cwd), "variables",
                                     names, "stdin", command->has_stdin));
    if (command->timeout_ms)
        json_object_set_new(request->facts, "timeout_ms", json_integer((json_int_t)command->timeout_ms));
    recorder_begin_run(request, command->has_terminal ? "terminal.start" : "process.start",
                       command->has_terminal ? "terminal.end" : "process.end");
}

static int open_start_call(struct request *request, struct guest_call *call, struct error *err)
{
    _auto_(command_parts_free) struct command_parts parts = {0};
    _auto_buffer_ struct buffer encoded = {0};
    struct command command = {.request_id = http_header(&request->http->request, "Idempotency-Key"),
                              .has_stdin = true,
                              .run = recorder_run(request)};
    json_t *config = NULL;
    int terminal;

    if (json_field_object(request->body, "process", &config, err) < 0 ||
        read_config(config, &parts, err) < 0 ||
        json_field_string(request->body, "tag", &command.tag, err) < 0 ||
        json_field_bool(request->body, "stdin", &command.has_stdin, err) < 0 ||
        (terminal = process_read_terminal(request->body, &command.columns, &command.rows, err)) < 0 ||
        envd_user(request, &parts.user, err) < 0)
        return err->code;

    sandbox_add_envs(request->sandbox, &parts.sandbox_envs);
    command.user = buffer_text(&parts.user);
    command.cwd =
        parts.cwd.size > 0 ? buffer_text(&parts.cwd) : template_text(request->sandbox->from, "workdir");
    command.arguments = buffer_cursor(&parts.arguments);
    command.sandbox_envs = buffer_cursor(&parts.sandbox_envs);
    command.envs = buffer_cursor(&parts.envs);
    command.has_terminal = terminal > 0;
    note_command(request, &command);
    if (gate_command(request, &command, err) < 0)
        return err->code;
    /* The agent keeps the time, so the command is killed whether or not the client, or we, are still there.
     */
    if (request->deadline_ms != NEVER)
        command.timeout_ms = (uint64_t)MAX_OF(1, request->deadline_ms - clock_monotonic_ms());

    command_encode(&encoded, &command);
    /* One that is too large for the guest is refused below, and must not fill the trail. */
    if (encoded.size <= FRAME_PAYLOAD_MAX)
        audit_command(request, &command, config);
    if (sandbox_checkpoint(request->sandbox, err) < 0)
        return err->code;
    return guest_call_open(call, sandbox_channel(request->sandbox), GUEST_START, buffer_cursor(&encoded),
                           err);
}

int handle_process_start(struct request *request, struct error *err)
{
    _auto_call_ struct guest_call call = {0};
    int r;

    if ((r = rpc_stream_begin(request, err)) < 0 || (r = open_start_call(request, &call, err)) < 0)
        return r;
    return process_follow(request, &call, true, err);
}

int handle_process_connect(struct request *request, struct error *err)
{
    _auto_call_ struct guest_call call = {0};
    struct process_request selector;
    int r;

    if ((r = rpc_stream_begin(request, err)) < 0 ||
        (r = process_read_selector(request->body, &selector, err)) < 0)
        return r;
    selector.replay = http_header_has_token(&request->http->request, "Hutch-Replay", "true");
    json_object_update_new(recorder_facts(request),
                           json_pack("{sI ss*}", "pid", (json_int_t)selector.pid, "tag", selector.tag));
    recorder_begin_run(request, "process.attach", "process.detach");
    r = process_call_open(request, &call, GUEST_ATTACH, &selector, err);
    return r < 0 ? r : process_follow(request, &call, false, err);
}
