#include "cli/client/remote_mcp.h"

#include "base/base64.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "http/mcp.h"
#include "http/url.h"

#define RESPONSE_SIZE_MAX (128 * MIB)

void remote_mcp_add_option(struct remote_mcp *mcp, const char *name, const char *value)
{
    buffer_printf(&mcp->target, "%s%s=", mcp->target.size > 0 ? "&" : "/mcp?", name);
    url_encode(&mcp->target, value);
}

static void add_mirror(struct buffer *fields, const char *name, const char *value)
{
    _auto_buffer_ struct buffer printable = {0};

    text_add_printable(&printable, cursor_trim(cursor_of_string(value)));
    if (text_equal(buffer_text(&printable), value) && !text_after(value, MCP_BASE64_START)) {
        http_write_field(fields, name, value);
        return;
    }
    buffer_printf(fields, "%s: " MCP_BASE64_START, name);
    base64_encode(fields, cursor_of_string(value));
    buffer_add_text(fields, MCP_BASE64_END "\r\n");
}

static void add_fields(const struct remote_mcp *mcp, const json_t *message, struct buffer *fields)
{
    const json_t *params = json_object_get(message, "params");
    const char *version = json_get_text(json_object_get(params, "_meta"), MCP_VERSION_KEY);

    http_write_field(fields, "X-API-Key", mcp->server->key);
    if (*version || *mcp->version)
        add_mirror(fields, MCP_VERSION_HEADER, *version ? version : mcp->version);
    if (*version)
        add_mirror(fields, "Mcp-Method", json_get_text(message, "method"));
    if (*version && *json_get_text(params, "name"))
        add_mirror(fields, "Mcp-Name", json_get_text(params, "name"));
}

int remote_mcp_post(const struct remote_mcp *mcp, const json_t *message, struct cursor text, json_t **ret,
                    struct error *err)
{
    _auto_buffer_ struct buffer fields = {0}, body = {0};
    _auto_call_ struct http_client *call = NULL;
    _auto_json_ json_t *reply = NULL;

    add_fields(mcp, message, &fields);

    struct request request = {&mcp->server->api, "POST", buffer_text(&mcp->target), buffer_cursor(&fields)};
    if (client_begin(&request, "application/json", (int64_t)text.size, &call, err) < 0 ||
        client_write(call, text, true, err) < 0)
        return err->code;
    if (http_client_read_reply(call, err) < 0 ||
        http_client_read_all(call, RESPONSE_SIZE_MAX, &body, err) < 0) {
        error_prepend(err, "the server went away, and what was asked may or may not have been done");
        return err->code;
    }
    if (call->reply.status == 202)
        return 0;
    if (json_parse(buffer_cursor(&body), &reply, err) < 0)
        return error_set(err, -EPROTO,
                         "the server answered with status %d and no JSON: is it a hutch server?",
                         call->reply.status);
    if (!json_is_array(reply) && !json_object_get(reply, "jsonrpc"))
        return error_set(err, -EREMOTEIO, "%s", reply_text(reply, "message"));
    *ret = take_pointer(&reply);
    return 0;
}

int remote_mcp_try(const struct remote_mcp *mcp, struct error *err)
{
    _auto_json_ json_t *response = NULL;

    if (remote_mcp_post(mcp, NULL, cursor_of_string("{\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"ping\"}"),
                        &response, err) < 0)
        return err->code;

    const json_t *failure = json_object_get(response, "error");
    return failure ? error_set(err, -EINVAL, "%s", reply_text(failure, "message")) : 0;
}

int remote_mcp_end(const struct remote_mcp *mcp, bool keep, struct buffer *paused, struct error *err)
{
    _auto_buffer_ struct buffer fields = {0};
    _auto_call_ struct http_client *call = NULL;
    _auto_json_ json_t *reply = NULL;

    add_fields(mcp, NULL, &fields);
    http_write_field(&fields, "Hutch-Keep", keep ? "true" : "false");

    struct request request = {&mcp->server->api, "DELETE", buffer_text(&mcp->target), buffer_cursor(&fields)};
    int r = client_ask(&request, NULL, &call, err) ?: client_read_json(call, &reply, err);
    if (r < 0 && r != -ENOENT) {
        error_prepend(err, "cannot end the session, so its sandbox is left to pause when idle");
        return r;
    }
    reply_join(json_object_get(reply, "paused"), "", paused);
    return 0;
}
