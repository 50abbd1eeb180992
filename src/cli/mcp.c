/* A bridge from MCP's stdio transport to the server's /mcp, where the tools are. */
#include "http/mcp.h"
#include "base/fiber.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "cli/client/command.h"
#include "cli/client/console.h"
#include "cli/client/remote_mcp.h"
#include "cli/client/signals.h"

#include <signal.h>

#define IN_FLIGHT_MAX 64
#define RANDOM_NAME_SIZE 21
/* After its input has ended, a pipeline's last requests get this long. An MCP client sends SIGTERM sooner. */
#define LAST_ANSWERS_MS 30000

static const char usage[] =
    "usage: hutch mcp [OPTION]...\n"
    "Serves the Model Context Protocol on standard input and output, for an MCP client to start. The first "
    "call\n"
    "of a tool makes a sandbox. The end of the input deletes it, and a signal pauses it.\n\n"
    "      --template NAME     start from this template or snapshot (default: code-interpreter-v1)\n"
    "      --allow HOST        let it reach a name, an address or a @preset; or \"public\"\n"
    "      --secret NAME       give it a placeholder for that secret, in the variable NAME\n"
    "      --isolation TIER    container, gvisor or microvm\n"
    "      --metadata KEY=VALUE\n"
    "                          label the sandbox, or set a hutch.* option\n"
    "      --sandbox ID        work in a sandbox that exists, and leave it there\n"
    "      --session NAME      pause at the end, and go on where this name and these options left off\n"
    "      --user USER         run commands and use files as USER\n"
    "      --workdir DIR       where commands start, and relative paths do\n"
    "      --idle DURATION     pause a sandbox that is unused this long (default: 10m)\n"
    "      --keep DURATION     delete one that is paused this long (default: 24h)\n"
    "      --wait DURATION     answer after this long that a job goes on (default: 25s)\n"
    "      --state-dir DIR     use the server that runs from DIR, whatever E2B_API_URL says\n"
    "  -h, --help              print this help\n";

struct bridge {
    struct command command;
    struct remote_mcp remote;
    bool is_named;
    char random_name[RANDOM_NAME_SIZE];
    struct fiber *reader;
    struct list relays;
    size_t relay_count;
    struct waiters relay_ended;
    struct lock output;
};

/* One message on its way to the server, and the response on its way back. */
struct relay {
    struct list link;
    struct bridge *bridge;
    struct buffer line;
    json_t *message;
    struct fiber *fiber;
    bool is_cancelled;
};

/* Takes the reference. Once begun a line is finished, whatever happens to the request. */
static void respond(struct bridge *bridge, json_t *response)
{
    _auto_lock_ struct lock *turn = lock_take(&bridge->output);
    struct error ignored;

    if (console_write_json(response, &ignored) < 0 && console_reader_left() && bridge->reader)
        fiber_cancel(bridge->reader);
}

static json_t *fail_requests(const json_t *message, const char *why)
{
    if (!json_is_array(message))
        return jsonrpc_id(message) && json_object_get(message, "method")
                   ? jsonrpc_failure(jsonrpc_id(message), JSONRPC_INTERNAL_ERROR, why)
                   : NULL;

    _auto_json_ json_t *failures = json_array();
    for (size_t i = 0; i < json_array_size(message); i++)
        if (jsonrpc_id(json_array_get(message, i)))
            json_array_append_new(failures, jsonrpc_failure(jsonrpc_id(json_array_get(message, i)),
                                                            JSONRPC_INTERNAL_ERROR, why));
    return json_array_size(failures) > 0 ? take_pointer(&failures) : NULL;
}

static void run_relay(void *argument)
{
    struct relay *relay = argument;
    struct bridge *bridge = relay->bridge;
    _auto_json_ json_t *response = NULL;
    struct error err;

    relay->fiber = fiber_current();
    if (!relay->is_cancelled &&
        remote_mcp_post(&bridge->remote, relay->message, buffer_cursor(&relay->line), &response, &err) < 0)
        response = fail_requests(relay->message, err.message);
    list_remove(&relay->link);
    if (text_equal(json_get_text(relay->message, "method"), "initialize"))
        text_copy(bridge->remote.version, sizeof bridge->remote.version,
                  json_get_text(json_object_get(response, "result"), "protocolVersion"));
    if (response && !relay->is_cancelled)
        respond(bridge, take_pointer(&response));
    bridge->relay_count--;
    waiters_wake(&bridge->relay_ended);
    buffer_free(&relay->line);
    json_decref(relay->message);
    free(relay);
}

/* By hanging up, which cannot overtake the request as a message on another connection could. NULL: all. */
static void cancel_relays(struct bridge *bridge, const json_t *id)
{
    list_for_each (struct relay, relay, &bridge->relays, link) {
        if (id && !json_equal(id, jsonrpc_id(relay->message)))
            continue;
        relay->is_cancelled = true;
        if (relay->fiber)
            fiber_cancel(relay->fiber);
    }
}

static int await_fewer_relays(struct bridge *bridge, size_t limit)
{
    int r = 0;

    while (r == 0 && bridge->relay_count >= limit)
        r = waiters_wait(&bridge->relay_ended);
    return r;
}

/* Takes the line's bytes. */
static void take_line(struct bridge *bridge, struct buffer *taken)
{
    _auto_buffer_ struct buffer line = *taken;
    _auto_json_ json_t *message = NULL;
    json_t *failure = NULL;

    *taken = (struct buffer){0};
    if (line.size > MCP_MESSAGE_SIZE_MAX) {
        respond(bridge, jsonrpc_failure(NULL, JSONRPC_INVALID_REQUEST, "the message is larger than 8 MiB"));
    } else if (cursor_trim(buffer_cursor(&line)).size == 0) {
        return;
    } else if (jsonrpc_parse(buffer_cursor(&line), &message, &failure) < 0) {
        respond(bridge, failure);
    } else if (text_equal(json_get_text(message, "method"), "notifications/cancelled") &&
               !jsonrpc_id(message)) {
        cancel_relays(bridge,
                      json_object_get(json_object_get(message, "params"), "requestId") ?: json_null());
    } else if (await_fewer_relays(bridge, IN_FLIGHT_MAX) == 0) {
        struct relay *relay = xmalloc(sizeof *relay);

        *relay = (struct relay){.bridge = bridge, .line = line, .message = take_pointer(&message)};
        line = (struct buffer){0};
        list_append(&bridge->relays, &relay->link);
        bridge->relay_count++;
        fiber_spawn(run_relay, relay);
    }
}

static int read_lines(struct bridge *bridge, struct error *err)
{
    _auto_buffer_ struct buffer line = {0};
    struct cursor piece;
    int r;

    while ((r = console_read(&piece, err)) > 0) {
        while (piece.size > 0) {
            struct cursor part;
            bool is_whole = cursor_until(&piece, cursor_of_string("\n"), &part);

            part = is_whole ? part : cursor_take(&piece, piece.size);
            buffer_add_cursor(&line, cursor_take(&part, MCP_MESSAGE_SIZE_MAX + 1 - line.size));
            if (is_whole)
                take_line(bridge, &line);
        }
    }
    if (r == 0)
        take_line(bridge, &line);
    return r;
}

static void stop_at_signal(void *argument)
{
    struct bridge *bridge = argument;
    int number;

    while ((number = signals_wait()) > 0)
        if (number != SIGWINCH && bridge->reader)
            fiber_cancel(bridge->reader);
}

static int serve(struct command *command, struct error *err)
{
    struct bridge *bridge = container_of(command, struct bridge, command);
    _auto_buffer_ struct buffer paused = {0};
    struct task watch = {0};

    /* A wrong key or option is told at once, and not to the model at its first call. */
    if (remote_mcp_try(&bridge->remote, err) < 0)
        return err->code;
    bridge->reader = fiber_current();
    signals_catch();
    task_start(&watch, stop_at_signal, bridge);

    /* Only the end of the input says that the client is done with its work. */
    bool is_done = read_lines(bridge, err) == 0 && !signals_last_ending();
    if (is_done) {
        _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(LAST_ANSWERS_MS);

        await_fewer_relays(bridge, 1);
    }
    bridge->reader = NULL;
    fiber_clear_cancel();
    cancel_relays(bridge, NULL);

    int r =
        remote_mcp_end(&bridge->remote, bridge->is_named || !is_done || signals_last_ending(), &paused, err);
    task_stop(&watch);
    if (paused.size > 0 && !bridge->is_named)
        cli_fail("paused %s: add --session %s to go on there", buffer_text(&paused), bridge->random_name);
    return r < 0 ? r : signals_last_ending() ? EXIT_BY_SIGNAL + signals_last_ending() : EXIT_SUCCESS;
}

int command_mcp(int argc, char **argv)
{
    /* Each of its own is the parameter of /mcp of the same name. */
    static const struct option options[] = {
        {"template", required_argument, NULL, OPTION_FIRST_OWN},
        {"allow", required_argument, NULL, OPTION_FIRST_OWN + 1},
        {"secret", required_argument, NULL, OPTION_FIRST_OWN + 2},
        {"isolation", required_argument, NULL, OPTION_FIRST_OWN + 3},
        {"metadata", required_argument, NULL, OPTION_FIRST_OWN + 4},
        {"sandbox", required_argument, NULL, OPTION_FIRST_OWN + 5},
        {"session", required_argument, NULL, OPTION_FIRST_OWN + 6},
        {"user", required_argument, NULL, OPTION_FIRST_OWN + 7},
        {"workdir", required_argument, NULL, OPTION_FIRST_OWN + 8},
        {"idle", required_argument, NULL, OPTION_FIRST_OWN + 9},
        {"keep", required_argument, NULL, OPTION_FIRST_OWN + 10},
        {"wait", required_argument, NULL, OPTION_FIRST_OWN + 11},
        COMMON_OPTIONS,
    };
    /* Static, since a relay that is stuck writing may outlast this call. */
    static struct bridge bridge = {.command.usage = usage,
                                   .remote.server = &bridge.command.server,
                                   .relays = LIST_INIT(bridge.relays),
                                   .relay_ended = WAITERS_INIT(bridge.relay_ended),
                                   .output = LOCK_INIT(bridge.output)};
    int status = GO_ON, option;

    while (status == GO_ON && (option = getopt_long(argc, argv, ":h", options, NULL)) != -1) {
        if (option < OPTION_FIRST_OWN) {
            status = command_common_option(&bridge.command, option, argv);
            continue;
        }
        remote_mcp_add_option(&bridge.remote, options[option - OPTION_FIRST_OWN].name, optarg);
        bridge.is_named |= text_equal(options[option - OPTION_FIRST_OWN].name, "session");
    }
    if (status != GO_ON)
        return status;
    if (optind < argc)
        return cli_wrong_call(usage, "mcp takes no argument");
    if (!bridge.is_named) {
        random_name(bridge.random_name, sizeof bridge.random_name);
        remote_mcp_add_option(&bridge.remote, "session", bridge.random_name);
    }
    return command_perform(&bridge.command, serve);
}
