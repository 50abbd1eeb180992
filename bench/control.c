#include "control.h"

#include <stdio.h>

int control_call(struct client *client, const struct call *call, json_t **ret, struct error *err)
{
    _auto_buffer_ struct buffer reply = {0};
    char key[128];
    struct request request = {.method = call->method,
                              .target = call->target,
                              .fields = key,
                              .content_type = call->body ? "application/json" : NULL,
                              .body = cursor_of_string(call->body ? call->body : "")};

    snprintf(key, sizeof key, "X-API-Key: %s\r\n", client->api_key);
    if (client_send(client, &request, err) < 0 || client_expect(client, call->status, err) < 0 ||
        client_read_body(client, &reply, err) < 0)
        return err->code;
    return ret ? json_parse(buffer_cursor(&reply), ret, err) : 0;
}
