#include "http/mcp.h"

json_t *jsonrpc_failure(const json_t *id, int code, const char *message)
{
    return json_pack("{ss sO? s{si so}}", "jsonrpc", "2.0", "id", id, "error", "code", code, "message",
                     json_text(message));
}

const json_t *jsonrpc_id(const json_t *message)
{
    const json_t *id = json_object_get(message, "id");

    return json_is_string(id) || json_is_integer(id) ? id : NULL;
}

int jsonrpc_parse(struct cursor text, json_t **ret_message, json_t **ret_failure)
{
    struct error err;

    if (json_parse(text, ret_message, &err) == 0)
        return 0;

    /* json_parse() finds a NUL only in text whose depth and size it has checked. */
    _auto_json_ json_t *message = strstr(err.message, "a string holds a NUL")
                                      ? json_loadb((const char *)text.data, text.size, JSON_ALLOW_NUL, NULL)
                                      : NULL;
    *ret_failure = message ? jsonrpc_failure(jsonrpc_id(message), JSONRPC_INVALID_PARAMS,
                                             "a string holds a NUL character: leave it out, or use base64")
                           : jsonrpc_failure(NULL, JSONRPC_PARSE_ERROR, err.message);
    return err.code;
}
