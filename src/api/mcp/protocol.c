#include "api/mcp/protocol.h"

#include "api/failure.h"
#include "api/mcp/tools.h"
#include "base/base64.h"
#include "base/random.h"
#include "base/text.h"
#include "fleet/ids.h"

#define SESSION_HEADER "Mcp-Session-Id"
#define SESSION_ID_SIZE 33
#define CAPABILITIES_KEY "io.modelcontextprotocol/clientCapabilities"
#define STATELESS_VERSION "2026-07-28"
#define LAST_VERSION_WITH_BATCHES "2025-03-26"
#define BATCH_SIZE_MAX 16
#define LISTS_LAST_MS 300000

/* Newest first. */
static const char *const handshake_versions[] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};

static const char instructions[] =
    "These tools work in a sandbox: a disposable Linux computer, apart from the user's own. The first call "
    "makes "
    "it. It reaches only the hosts that the user has allowed, and some actions may wait for the user's "
    "approval. "
    "No tool changes that. Lines in square brackets at the end of a result are hutch's own.";

struct message {
    struct exchange *exchange;
    const json_t *id; /* NULL in a notification */
    const char *method;
    json_t *params;
    bool is_stateless;
};

/* A call that its client can still cancel. */
struct pending {
    struct list link;
    const struct message *message;
    struct fiber *fiber;
    bool is_cancelled;
};

static struct list pending_calls = LIST_INIT(pending_calls);

static const char *header(const struct exchange *exchange, const char *name)
{
    return http_header(&exchange->request->http->request, name);
}

static bool has_handshake(const char *version)
{
    for (size_t i = 0; i < ARRAY_SIZE(handshake_versions); i++)
        if (text_equal(version, handshake_versions[i]))
            return true;
    return false;
}

static json_t *list_versions(const struct exchange *exchange)
{
    json_t *list =
        setup_names_session(&exchange->caller.setup) ? json_pack("[s]", STATELESS_VERSION) : json_array();

    for (size_t i = 0; i < ARRAY_SIZE(handshake_versions); i++)
        json_array_append_new(list, json_string(handshake_versions[i]));
    return list;
}

static json_t *describe_server(void)
{
    return json_pack("{ss ss}", "name", "hutch", "version", HUTCH_VERSION);
}

/* Takes the reference. */
static json_t *succeed(const struct message *message, json_t *result)
{
    if (message->is_stateless)
        json_object_update_new(result, json_pack("{ss s{so}}", "resultType", "complete", "_meta",
                                                 "io.modelcontextprotocol/serverInfo", describe_server()));
    return json_pack("{ss sO so}", "jsonrpc", "2.0", "id", message->id, "result", result);
}

static json_t *succeed_for_a_while(const struct message *message, json_t *result)
{
    if (message->is_stateless)
        json_object_update_new(result, json_pack("{si ss}", "ttlMs", LISTS_LAST_MS, "cacheScope", "private"));
    return succeed(message, result);
}

static json_t *fail(const struct message *message, int status, int code, const char *why)
{
    message->exchange->status = status;
    return jsonrpc_failure(message->id, code, why);
}

json_t *protocol_refuse(struct exchange *exchange, const json_t *id, const struct error *why)
{
    exchange->status = status_of_error(why);
    return jsonrpc_failure(id, exchange->status < 500 ? JSONRPC_INVALID_REQUEST : JSONRPC_INTERNAL_ERROR,
                           why->message);
}

int exchange_find_session(struct exchange *exchange, bool may_begin, struct error *err)
{
    const struct api_key *key = exchange->request->key;
    struct caller *caller = &exchange->caller;
    bool is_named = setup_names_session(&caller->setup);
    const char *id = is_named ? "" : header(exchange, SESSION_HEADER);

    session_unref(&caller->session);
    if (!id)
        return error_set(err, -EINVAL,
                         "no session is named: send the " SESSION_HEADER " that initialize gave, or add "
                         "?session=NAME to the URL");
    if (is_named && may_begin)
        return session_find_or_begin(key, id, &caller->setup, &caller->session, err);
    if (!(caller->session = session_find(key, id, &caller->setup)))
        return error_set(err, -ENOENT,
                         "the session has ended, or is of another key or URL: initialize a new one");
    return 0;
}

static json_t *initialize(const struct message *message)
{
    struct exchange *exchange = message->exchange;
    const char *version = json_string_value(json_object_get(message->params, "protocolVersion"));
    char id[SESSION_ID_SIZE];
    struct error err;

    if (!version)
        return fail(message, 200, JSONRPC_INVALID_PARAMS, "initialize needs a protocolVersion, as a string");
    if (!setup_names_session(&exchange->caller.setup)) {
        random_hex(id, sizeof id);
        id_add_mark(id, exchange->request->server->config.cluster.node);
        if (session_find_or_begin(exchange->request->key, id, &exchange->caller.setup,
                                  &exchange->caller.session, &err) < 0)
            return protocol_refuse(exchange, message->id, &err);
        http_reply_add_header(exchange->request->http, SESSION_HEADER, id);
    }
    return succeed(message,
                   json_pack("{ss s{s{}} so ss}", "protocolVersion",
                             has_handshake(version) ? version : handshake_versions[0], "capabilities",
                             "tools", "serverInfo", describe_server(), "instructions", instructions));
}

static json_t *call_tool(const struct message *message)
{
    struct exchange *exchange = message->exchange;
    const struct tool *tool = tool_find(json_get_text(message->params, "name"));
    _auto_json_ json_t *no_arguments = json_object();
    struct call call = {.caller = &exchange->caller, .arguments = no_arguments};
    struct pending pending = {.message = message, .fiber = fiber_current()};
    struct error err;

    if (!tool)
        error_write(&err, -EINVAL, "there is no tool \"%.100s\": tools/list names them",
                    json_get_text(message->params, "name"));
    if (!tool || json_field_object(message->params, "arguments", &call.arguments, &err) < 0)
        return fail(message, 200, JSONRPC_INVALID_PARAMS, err.message);
    if (exchange_find_session(exchange, true, &err) < 0)
        return protocol_refuse(exchange, message->id, &err);

    list_append(&pending_calls, &pending.link);
    http_cancel_on_hangup(exchange->request->http);
    session_note_use(exchange->caller.session);

    json_t *result = tool_call(tool, &call);
    list_remove(&pending.link);
    /* With a handshake's session a lost connection is no cancellation, and status finds the job again. */
    if (call.job && (pending.is_cancelled || (!result && setup_names_session(&exchange->caller.setup))))
        job_cancel(call.job);
    job_unref(&call.job);
    if (pending.is_cancelled)
        fiber_clear_cancel();
    return result ? succeed(message, result) : NULL;
}

static void cancel_call(const struct message *notice)
{
    struct error ignored;

    if (exchange_find_session(notice->exchange, false, &ignored) < 0)
        return;
    list_for_each (struct pending, pending, &pending_calls, link) {
        if (pending->message->exchange->caller.session == notice->exchange->caller.session &&
            json_equal(pending->message->id, json_object_get(notice->params, "requestId"))) {
            pending->is_cancelled = true;
            fiber_cancel(pending->fiber);
        }
    }
}

static bool header_says(const struct message *message, const char *name, const char *expected)
{
    struct cursor given = cursor_of_string(header(message->exchange, name) ?: ""), encoded;
    _auto_buffer_ struct buffer decoded = {0};

    if (http_header_count(&message->exchange->request->http->request, name) != 1)
        return false;
    if (!cursor_accept(&given, MCP_BASE64_START))
        return cursor_equals(given, expected);
    return cursor_until(&given, cursor_of_string(MCP_BASE64_END), &encoded) && given.size == 0 &&
           base64_decode(&decoded, encoded) && cursor_equals(buffer_cursor(&decoded), expected);
}

/* Offering only the handshake makes a client that knows both take that, and so get a session of its own. */
static json_t *refuse_version(const struct message *message, const char *version)
{
    json_t *failure =
        fail(message, 400, JSONRPC_UNSUPPORTED_VERSION,
             text_equal(version, STATELESS_VERSION) ? "revision " STATELESS_VERSION
                                                      " has no sessions of its own: add ?session=NAME to "
                                                      "the URL, or begin with initialize"
                                                    : "that revision of the protocol is not served");

    json_object_set_new(
        json_object_get(failure, "error"), "data",
        json_pack("{so so}", "supported", list_versions(message->exchange), "requested", json_text(version)));
    return failure;
}

/* Returns the refusal, or NULL. */
static json_t *check_envelope(const struct message *message)
{
    const json_t *meta = json_object_get(message->params, "_meta");
    const char *version = json_string_value(json_object_get(meta, MCP_VERSION_KEY)),
               *name = json_string_value(json_object_get(message->params, "name")),
               *stated = header(message->exchange, MCP_VERSION_HEADER);

    if (!version && stated && !text_equal(stated, STATELESS_VERSION))
        return refuse_version(message, stated);
    if (!version || !json_is_object(json_object_get(meta, CAPABILITIES_KEY)))
        return fail(message, 400, JSONRPC_INVALID_PARAMS,
                    "params._meta must have " MCP_VERSION_KEY " and " CAPABILITIES_KEY);
    if (!header_says(message, MCP_VERSION_HEADER, version) ||
        !header_says(message, "Mcp-Method", message->method) ||
        (name && text_equal(message->method, "tools/call") && !header_says(message, "Mcp-Name", name)))
        return fail(message, 400, JSONRPC_HEADER_MISMATCH,
                    "the headers " MCP_VERSION_HEADER
                    ", Mcp-Method and Mcp-Name must say what the body says");
    if (!text_equal(version, STATELESS_VERSION) || !setup_names_session(&message->exchange->caller.setup))
        return refuse_version(message, version);
    return NULL;
}

static json_t *answer_request(const struct message *message)
{
    struct exchange *exchange = message->exchange;
    json_t *refusal = message->is_stateless ? check_envelope(message) : NULL;
    struct error err;

    if (refusal)
        return refusal;
    if (text_equal(message->method, "tools/call"))
        return call_tool(message);
    if (!message->is_stateless && text_equal(message->method, "initialize"))
        return initialize(message);
    if (message->is_stateless && text_equal(message->method, "server/discover"))
        return succeed_for_a_while(message,
                                   json_pack("{so s{s{}} ss}", "supportedVersions", list_versions(exchange),
                                             "capabilities", "tools", "instructions", instructions));

    if (header(exchange, SESSION_HEADER) && !setup_names_session(&exchange->caller.setup)) {
        if (exchange_find_session(exchange, false, &err) < 0)
            return protocol_refuse(exchange, message->id, &err);
        session_note_use(exchange->caller.session);
    }
    if (text_equal(message->method, "tools/list"))
        return succeed_for_a_while(message, json_pack("{so}", "tools", tools_describe()));
    if (!message->is_stateless && text_equal(message->method, "ping"))
        return succeed(message, json_object());
    error_write(&err, -ENOENT, "there is no method \"%.100s\": hutch serves only tools", message->method);
    return fail(message, message->is_stateless ? 404 : 200, JSONRPC_METHOD_NOT_FOUND, err.message);
}

json_t *protocol_answer(struct exchange *exchange, const json_t *json)
{
    const char *stated = header(exchange, MCP_VERSION_HEADER);
    struct message message = {exchange, jsonrpc_id(json), json_string_value(json_object_get(json, "method")),
                              json_object_get(json, "params"), false};
    bool is_response = !json_object_get(json, "method") &&
                       (json_object_get(json, "result") || json_object_get(json, "error"));

    if (!text_equal(json_get_text(json, "jsonrpc"), "2.0") || (!message.method && !is_response) ||
        (message.method && json_object_get(json, "id") && !message.id))
        return fail(&message, 400, JSONRPC_INVALID_REQUEST,
                    "a message must be an object with jsonrpc \"2.0\" and a method, and its id a string or a "
                    "whole number");
    if (message.params && !json_is_object(message.params) && !json_is_null(message.params))
        return fail(&message, 400,
                    json_is_array(message.params) ? JSONRPC_INVALID_PARAMS : JSONRPC_INVALID_REQUEST,
                    "params must be an object");
    if (is_response)
        return NULL;
    if (!message.id) {
        if (text_equal(message.method, "notifications/cancelled"))
            cancel_call(&message);
        return NULL;
    }
    message.is_stateless = json_object_get(json_object_get(message.params, "_meta"), MCP_VERSION_KEY) ||
                           (stated && !has_handshake(stated) && !text_equal(message.method, "initialize"));
    return answer_request(&message);
}

json_t *protocol_answer_batch(struct exchange *exchange, const json_t *batch)
{
    const struct message whole = {.exchange = exchange};
    _auto_json_ json_t *responses = json_array();

    if (strcmp(header(exchange, MCP_VERSION_HEADER) ?: "", LAST_VERSION_WITH_BATCHES) > 0)
        return fail(&whole, 400, JSONRPC_INVALID_REQUEST,
                    "batches ended with revision " LAST_VERSION_WITH_BATCHES ": send each message alone");
    if (json_array_size(batch) == 0 || json_array_size(batch) > BATCH_SIZE_MAX)
        return fail(&whole, 400, JSONRPC_INVALID_REQUEST, "a batch must have from 1 to 16 messages");
    for (size_t i = 0; i < json_array_size(batch); i++) {
        const json_t *message = json_array_get(batch, i);
        json_t *response = text_equal(json_get_text(message, "method"), "initialize")
                               ? jsonrpc_failure(jsonrpc_id(message), JSONRPC_INVALID_REQUEST,
                                                 "initialize must be sent alone")
                               : protocol_answer(exchange, message);

        if (response)
            json_array_append_new(responses, response);
    }
    /* That one tells the client to begin anew. */
    exchange->status = exchange->status == 404 ? 404 : 200;
    return json_array_size(responses) > 0 ? take_pointer(&responses) : NULL;
}
