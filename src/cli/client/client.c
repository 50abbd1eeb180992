#include "cli/client/client.h"

#include "base/fiber.h"
#include "base/memory.h"
#include "base/text.h"

#define REPLY_SIZE_MAX (256 * MIB) /* a diff, with every byte escaped */
#define REPLY_MS 900000            /* gigabytes of memory may be saved first */
/* Short, so that neither the server nor a proxy has closed a connection that is used again. */
#define IDLE_MS_MAX 2000

struct connection {
    struct http_client http;
    struct list link;
    int64_t idle_since_ms;
};

static struct list idle = LIST_INIT(idle);

static bool is_same_address(const struct address *a, const struct address *b)
{
    return a->port == b->port && a->tls == b->tls && text_equal(a->host, b->host);
}

static struct http_client *take_connection(const struct address *server)
{
    list_for_each (struct connection, old, &idle, link) {
        if (!is_same_address(&old->http.server, server))
            continue;
        list_remove(&old->link);
        if (clock_monotonic_ms() - old->idle_since_ms > IDLE_MS_MAX)
            old->http.reply.keep_alive = false;
        return &old->http;
    }

    struct connection *connection = xcalloc(1, sizeof *connection);
    http_client_init(&connection->http, server);
    return &connection->http;
}

void client_end(struct http_client **call)
{
    struct http_client *http = take_pointer(call);
    if (!http)
        return;

    struct connection *connection = container_of(http, struct connection, http);
    if (http->writer.finished && http->reply.keep_alive && http_body_is_read(&http->reader)) {
        connection->idle_since_ms = clock_monotonic_ms();
        list_append(&idle, &connection->link);
    } else {
        http_client_free(http);
        free(connection);
    }
}

int client_begin(const struct request *request, const char *content_type, int64_t length,
                 struct http_client **ret, struct error *err)
{
    _auto_call_ struct http_client *call = take_connection(request->server);
    _auto_buffer_ struct buffer fields = {0};

    buffer_add_cursor(&fields, request->fields);
    if (content_type)
        http_write_field(&fields, "Content-Type", content_type);

    int r = http_client_begin(call, request->method, request->target, buffer_cursor(&fields), length, err);
    if (r == -ECONNREFUSED) {
        struct error cause = *err;

        return error_set(err, r, "%s: start the server, or correct E2B_API_URL and E2B_SANDBOX_URL",
                         cause.message);
    }
    if (r < 0)
        return r;
    *ret = take_pointer(&call);
    return 0;
}

int client_write(struct http_client *call, struct cursor piece, bool last, struct error *err)
{
    int r = last ? http_write_last(&call->writer, piece) : http_write(&call->writer, piece);

    if (r == -EPIPE || r == -ECONNRESET) {
        int refusal = client_read_reply(call, err);

        if (refusal < 0 && call->reply.status != 0)
            return refusal;
    }
    return r < 0 ? error_system(err, r, "write to the server") : 0;
}

static int code_of_status(int status)
{
    switch (status) {
    case 401:
        return -EKEYREJECTED;
    case 404:
        return -ENOENT;
    case 409:
        return -EEXIST;
    case 502:
        return -EHOSTDOWN;
    default:
        return -EREMOTEIO;
    }
}

int client_read_reply(struct http_client *call, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(REPLY_MS);
    _auto_json_ json_t *refusal = NULL;
    char authority[AUTHORITY_SIZE];

    int r = http_client_read_reply(call, err);
    if (r < 0) {
        error_prepend(err, "no answer from %s", address_format(&call->server, authority));
        return r;
    }

    int status = call->reply.status;
    if (status / 100 == 2)
        return 0;
    if (client_read_json(call, &refusal, err) < 0 || !*reply_text(refusal, "message"))
        return error_set(err, -EPROTO, "%s answered with status %d and no reason: is it a hutch server?",
                         address_format(&call->server, authority), status);
    return error_set(err, code_of_status(status), "%s", reply_text(refusal, "message"));
}

int client_read_json(struct http_client *call, json_t **ret, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(REPLY_MS);
    _auto_buffer_ struct buffer text = {0};

    int r = http_client_read_all(call, REPLY_SIZE_MAX, &text, err);
    if (r < 0 || !ret)
        return r;
    if ((r = json_parse_long(buffer_cursor(&text), ret, err)) < 0)
        error_prepend(err, "the server's reply");
    return r;
}

int client_ask(const struct request *request, json_t *body, struct http_client **ret, struct error *err)
{
    _auto_call_ struct http_client *call = NULL;
    _auto_buffer_ struct buffer text = {0};
    int r;

    if (body)
        json_write(&text, body);
    json_decref(body);
    if ((r = client_begin(request, text.size ? "application/json" : NULL, (int64_t)text.size, &call, err)) <
            0 ||
        (r = client_write(call, buffer_cursor(&text), true, err)) < 0 ||
        (r = client_read_reply(call, err)) < 0)
        return r;
    *ret = take_pointer(&call);
    return 0;
}

const char *reply_text(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name)) ?: "";
}

void reply_join(const json_t *list, const char *if_empty, struct buffer *out)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        buffer_add_text(out, i > 0 ? "," : "");
        text_add_printable(out, cursor_of_string(json_string_value(json_array_get(list, i)) ?: ""));
    }
    if (json_array_size(list) == 0)
        buffer_add_text(out, if_empty);
}
