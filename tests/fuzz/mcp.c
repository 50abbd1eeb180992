/* MCP: its messages, sessions and tools' arguments, a search's glob, and the lines of a cell's reply. */
#include "serving.h"

#include "api/keys.h"
#include "api/mcp/mcp.h"
#include "api/router.h"
#include "http/mcp.h"
#include "store/documents.h"

/* For their add_name_tests() and flatten(). */
#include "api/mcp/tool_code.c"    /* NOLINT(bugprone-suspicious-include) */
#include "api/mcp/tool_command.c" /* NOLINT(bugprone-suspicious-include) */

#define POST "POST /mcp?session=s HTTP/1.1\r\nHost: h\r\nX-API-Key: k\r\n"

/* The linker puts these in place of the server's own, so nothing is stored, no job runs and no sandbox is
 * found. */
__typeof__(store_put_document) __wrap_store_put_document;
__typeof__(store_delete_document) __wrap_store_delete_document;
__typeof__(job_start) __wrap_job_start;
__typeof__(router_handle) __wrap_router_handle;

void __wrap_router_handle(struct http_exchange *http, void *handover)
{
    http_reply_error(http, 404, "there is no such sandbox");
}

int __wrap_store_put_document(enum ledger ledger, const char *id, json_t *document, bool synced,
                              struct error *err)
{
    require_sound_json(document);
    json_decref(document);
    return 0;
}

int __wrap_store_delete_document(enum ledger ledger, const char *id, struct error *err)
{
    return 0;
}

static void require_fit(const json_t *schema, const json_t *value)
{
    const char *type = json_get_text(schema, "type");

    if (text_equal(type, "integer"))
        require(json_is_number(value) &&
                json_number_value(value) >= json_number_value(json_object_get(schema, "minimum")) &&
                json_number_value(value) <= json_number_value(json_object_get(schema, "maximum")));
    else
        require(text_equal(type, "string") ? json_is_string(value)
                                           : text_equal(type, "boolean") && json_is_boolean(value));
}

/* A tool gets only what the schema in tools/list allows. */
int __wrap_job_start(const struct caller *caller, const struct tool *tool, json_t *arguments,
                     struct job **ret, struct error *err)
{
    _auto_json_ json_t *tools = tools_describe();
    json_t *schema = NULL, *item;
    const char *name;
    size_t i;

    json_array_foreach (tools, i, item)
        if (text_equal(json_get_text(item, "name"), tool->name))
            schema = json_object_get(item, "inputSchema");
    require(schema && caller->session);
    json_object_foreach (arguments, name, item)
        if (!json_is_null(item))
            require_fit(json_object_get(json_object_get(schema, "properties"), name), item);
    json_array_foreach (json_object_get(schema, "required"), i, item)
        require(!json_is_null(json_object_get(arguments, json_string_value(item)) ?: json_null()));
    return error_set(err, -EAGAIN, "no job can start");
}

static void require_usable_setup(const struct query *query)
{
    _auto_(setup_free) struct setup setup = {0};
    struct error err = {0};

    if (!accepted(setup_parse(query, &setup, &err), &err))
        return;

    _auto_json_ json_t *order = setup_order(&setup, "label");
    require_sound_json(order);
    require(json_field_string_map(order, "metadata", &(json_t *){NULL}, &err) == 0);
    require(setup.idle_ms >= 1000 && setup.keep_ms >= 1000 && setup.wait_ms <= WAIT_SECONDS_MAX * 1000LL);
}

static void answer(struct http_exchange *x, void *argument)
{
    static const struct api_handover server = {.config.public_url = {"h", 80, false}};
    static const struct route route = {.path = "/mcp"};
    static const struct api_key key = {.id = "key", .team = "team", .digest = "digest"};
    _auto_(request_free) struct request request = {
        .http = x, .server = &server, .route = &route, .key = &key};
    struct error err;

    if (!http_header(&x->request, "X-API-Key") || query_parse(x->query, &request.query, &err) < 0)
        return;
    require_usable_setup(&request.query);
    require(handle_mcp(&request, &err) == 0 && x->status >= 200 && x->status < 500);
}

static bool is_success(const json_t *response)
{
    require(text_equal(json_get_text(response, "jsonrpc"), "2.0") && json_object_get(response, "id"));
    require(!json_object_get(response, "result") != !json_object_get(response, "error"));
    return json_object_get(response, "result");
}

/* A request's head without its length, a NUL, and its body. */
static bool run_message(struct cursor input)
{
    _auto_free_ char *head = take_text(&input);
    _auto_buffer_ struct buffer sent = {0};
    _auto_json_ json_t *reply = NULL;
    struct error err;

    if (strstr(head, "\n\r") || strstr(head, "\n\n") || !text_after(head, "POST "))
        return false;
    buffer_printf(&sent, "%sContent-Length: %zu\r\n\r\n", head, input.size);
    buffer_add_cursor(&sent, input);

    _auto_pieces_ struct pieces client = pieces_whole(buffer_cursor(&sent));
    serve_one(&client, answer, NULL);
    list_for_each (struct session, session, &sessions, link) {
        require(session->references == 1);
        session_forget(session);
    }

    struct cursor body = buffer_cursor(&client.written);
    if (!cursor_accept(&body, "HTTP/1.1 200") ||
        !cursor_until(&body, LITERAL("\r\n\r\n"), &(struct cursor){0}))
        return false;
    require(json_parse(body, &reply, &err) == 0);

    bool is_fine = json_is_array(reply) || is_success(reply);
    for (size_t i = 0; i < json_array_size(reply); i++)
        is_fine &= is_success(json_array_get(reply, i));
    return is_fine;
}

static void sow_message(const char *head, const char *body)
{
    struct buffer seed = {0};

    buffer_add_string(&seed, head);
    add_json(&seed, body);
    sow_buffer(&seed);
}

static void sow_messages(void)
{
    sow_message(
        "POST /mcp?template=t&allow=a.example&allow=@npm&secret=S&metadata=k%3Dv&isolation=gvisor"
        "&workdir=/w&idle=5m&keep=2d&wait=9 HTTP/1.1\r\nHost: h\r\nX-API-Key: k\r\nOrigin: http://h\r\n",
        "{'jsonrpc':'2.0','id':1,'method':'initialize','params':{'protocolVersion':'2025-06-18'}}");
    sow_message(POST, "[{'jsonrpc':'2.0','id':'a','method':'ping'},{'jsonrpc':'2.0','id':2,'result':{}},"
                      "{'jsonrpc':'2.0','id':3,'method':'tools/call','params':{'name':'status'}},"
                      "{'jsonrpc':'2.0','method':'notifications/cancelled','params':{'requestId':3}}]");
    sow_message(POST, "{'jsonrpc':'2.0','id':4,'method':'tools/call','params':{'name':'read_file',"
                      "'arguments':{'path':'a','line':2.0,'offset':null,'base64':true,'sandbox':'s'}}}");
    sow_message(POST, "{'jsonrpc':'2.0','id':5,'method':'tools/call','params':{'name':'get_output',"
                      "'arguments':{'job':'abcdef','wait':0}}}");
    sow_message(POST MCP_VERSION_HEADER ": 2026-07-28\r\nMcp-Method: tools/call\r\n"
                                        "Mcp-Name: =?base64?cnVuX2NvbW1hbmQ=?=\r\n",
                "{'jsonrpc':'2.0','id':6,'method':'tools/call','params':{'name':'run_command','arguments':"
                "{'command':'ls','timeout':9},'_meta':{'" MCP_VERSION_KEY "':'2026-07-28',"
                "'io.modelcontextprotocol/clientCapabilities':{}}}}");
}

/* Whatever the glob, find takes it for a name or a path, and never for an action. */
static bool run_glob(struct cursor input)
{
    _auto_free_ char *glob = take_text(&input);
    _auto_json_ json_t *words = json_array();
    struct error err = {0};

    if (!is_utf8(cursor_of_string(glob)) || !accepted(add_name_tests(words, glob, &err), &err))
        return false;
    require(json_array_size(words) % 3 == 2 && json_array_size(words) < 3 * GLOBS_MAX);
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = json_string_value(json_array_get(words, i));

        require(i % 3 != 0 || text_equal(word, "-name") || text_equal(word, "-path"));
        require(i % 3 != 2 || text_equal(word, "-o"));
    }
    return true;
}

static void sow_glob(void)
{
    sow(LITERAL("./src/**/{a,b{c,}}/test_*.{c,h}"));
}

/* What jansson reads of the whole line is the measure. */
static bool run_cell(struct cursor input)
{
    _auto_json_ json_t *whole = NULL, *flat = NULL;
    struct flat_line line = {0};
    struct error err;
    const char *name;
    json_t *value;

    for (struct cursor rest = input; rest.size > 0; cursor_skip(&rest, 1))
        flatten(&line, rest.data[0]);
    json_parse(buffer_cursor(&line.text), &flat, &err);
    buffer_free(&line.text);
    if (json_parse(input, &whole, &err) < 0 || !json_is_object(whole) || line.is_too_large)
        return false;
    json_object_foreach (whole, name, value)
        if (json_is_object(value) || json_is_array(value))
            json_object_set_new(whole, name, json_null());
    require(json_equal(whole, flat));
    return true;
}

static void sow_cell(void)
{
    sow_json("{'type':'result','text':'a\\'[,\\\\','data':{'x':[1,{'y':'}'}]},'chart':[],'main':true}");
}

FUZZ_TARGET(mcp, 1500, {'m', run_message, sow_messages}, {'g', run_glob, sow_glob}, {'c', run_cell, sow_cell})
