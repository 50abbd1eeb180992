/* The routes of /mcp. Each reply is one JSON body: a job that takes long is asked for again, so none streams.
 */
#include "api/access.h"
#include "api/mcp/closing.h"
#include "api/mcp/mcp.h"
#include "api/mcp/protocol.h"
#include "base/text.h"

static void exchange_free(struct exchange *exchange)
{
    session_unref(&exchange->caller.session);
    setup_free(&exchange->caller.setup);
    explicit_bzero(exchange->caller.key, sizeof exchange->caller.key);
}

/* Not against the Host header, which a page whose name was pointed at this machine gets right too. */
static int check_origin(const struct request *request, struct error *err)
{
    const char *origin = http_header(&request->http->request, "Origin");
    const struct address *own = &request->server->config.public_url;
    struct address page;

    if (!origin || (address_parse_url(origin, &page) && text_equal(page.host, own->host) &&
                    page.tls == own->tls && address_port(&page) == address_port(own)))
        return 0;
    return error_set(err, -EACCES, "/mcp is not served to pages of %.200s: call it with no Origin header",
                     origin);
}

static int exchange_begin(struct exchange *exchange, struct error *err)
{
    struct request *request = exchange->request;

    text_copy(exchange->caller.key, sizeof exchange->caller.key, access_key_secret(request));
    return check_origin(request, err) ?: setup_parse(&request->query, &exchange->caller.setup, err);
}

static json_t *answer(struct exchange *exchange)
{
    struct http_exchange *http = exchange->request->http;
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *message = NULL;
    json_t *failure = NULL;
    struct error err;

    if (http_request_read_all(http, MCP_MESSAGE_SIZE_MAX, &text, &err) < 0)
        return protocol_refuse(exchange, NULL, &err);
    if (jsonrpc_parse(buffer_cursor(&text), &message, &failure) < 0) {
        exchange->status = 400;
        return failure;
    }
    buffer_free(&text);
    if (exchange_begin(exchange, &err) < 0)
        return protocol_refuse(exchange, jsonrpc_id(message), &err);
    return json_is_array(message) ? protocol_answer_batch(exchange, message)
                                  : protocol_answer(exchange, message);
}

int handle_mcp(struct request *request, struct error *err)
{
    _auto_(exchange_free) struct exchange exchange = {.request = request, .status = 200};
    json_t *response = answer(&exchange);

    return replied(response ? http_reply_json(request->http, exchange.status, response)
                            : http_reply_empty(request->http, 202));
}

int handle_mcp_end(struct request *request, struct error *err)
{
    _auto_(exchange_free) struct exchange exchange = {.request = request};
    _auto_json_ json_t *paused = json_array();

    if (exchange_begin(&exchange, err) < 0 || exchange_find_session(&exchange, false, err) < 0 ||
        (http_header_has_token(&request->http->request, "Hutch-Keep", "true")
             ? session_suspend(&exchange.caller, paused, err)
             : session_discard(&exchange.caller, err)) < 0)
        return err->code;
    return replied(http_reply_json(request->http, 200, json_pack("{sO}", "paused", paused)));
}
