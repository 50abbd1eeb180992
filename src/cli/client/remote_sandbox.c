#include "cli/client/remote_sandbox.h"

#include "base/base64.h"
#include "base/memory.h"
#include "base/text.h"
#include "http/url.h"

#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789"
#define DATA_PLANE_PORT "49983"
#define LOG_PAGE_SIZE 1000

static int no_such_sandbox(const char *id, struct error *err)
{
    return error_set(err, -ENOENT, "there is no sandbox \"%s\": \"hutch ls\" lists them", id);
}

int remote_sandbox_name(const struct endpoint *server, const char *id, struct remote_sandbox *ret,
                        struct error *err)
{
    *ret = (struct remote_sandbox){.server = server};
    if (!*id || id[strspn(id, ID_CHARACTERS)] || !text_copy(ret->id, sizeof ret->id, id))
        return no_such_sandbox(id, err);
    return 0;
}

static int read_description(const struct endpoint *server, const json_t *description,
                            struct remote_sandbox *ret, struct error *err)
{
    if (remote_sandbox_name(server, reply_text(description, "sandboxID"), ret, err) < 0 ||
        !text_copy(ret->token, sizeof ret->token, reply_text(description, "envdAccessToken")) ||
        !text_copy(ret->traffic_token, sizeof ret->traffic_token,
                   reply_text(description, "trafficAccessToken")))
        return error_set(err, -EPROTO, "the server's reply does not describe a sandbox");
    return 0;
}

int remote_sandbox_create(const struct endpoint *server, json_t *settings, struct remote_sandbox *ret,
                          struct error *err)
{
    _auto_json_ json_t *description = NULL;
    int r;

    if ((r = endpoint_call(server, "POST", "/v2/sandboxes", settings, &description, err)) < 0 ||
        (r = read_description(server, description, ret, err)) < 0)
        if (!text_after(err->message, "cannot create"))
            error_prepend(err, "cannot create a sandbox");
    return r;
}

int remote_sandbox_control(const struct remote_sandbox *sandbox, const char *method, const char *suffix,
                           json_t *body, json_t **ret, struct error *err)
{
    _auto_free_ char *target = xasprintf("/sandboxes/%s%s", sandbox->id, suffix);
    int r = endpoint_call(sandbox->server, method, target, body, ret, err);

    /* The server may know why it is gone. */
    return r == -ENOENT && !strstr(err->message, "it has ended") ? no_such_sandbox(sandbox->id, err) : r;
}

int remote_sandbox_call_native(const struct remote_sandbox *sandbox, const char *method, const char *suffix,
                               json_t *body, json_t **ret, struct error *err)
{
    _auto_free_ char *target = xasprintf("/hutch/v1/sandboxes/%s%s", sandbox->id, suffix);
    int r = endpoint_call(sandbox->server, method, target, body, ret, err);

    return r == -ENOENT && text_after(err->message, "sandbox ") ? no_such_sandbox(sandbox->id, err) : r;
}

int remote_sandbox_open(const struct endpoint *server, const char *id, struct remote_sandbox *ret,
                        struct error *err)
{
    _auto_json_ json_t *description = NULL;
    struct remote_sandbox named;
    int r;

    if ((r = remote_sandbox_name(server, id, &named, err)) < 0 ||
        (r = remote_sandbox_control(&named, "GET", "", NULL, &description, err)) < 0)
        return r;
    return read_description(server, description, ret, err);
}

int remote_sandbox_set_timeout(const struct remote_sandbox *sandbox, uint64_t seconds, struct error *err)
{
    return remote_sandbox_control(sandbox, "POST", "/timeout",
                                  json_pack("{sI}", "timeout", (json_int_t)seconds), NULL, err);
}

int remote_sandbox_kill(const struct remote_sandbox *sandbox, struct error *err)
{
    int r = remote_sandbox_control(sandbox, "DELETE", "", NULL, NULL, err);

    if (r < 0 && r != -ENOENT)
        error_prepend(err, "cannot kill sandbox %s", sandbox->id);
    return r;
}

int remote_sandbox_read_log(const struct remote_sandbox *sandbox, const char *after_seq, json_t **ret,
                            struct error *err)
{
    _auto_buffer_ struct buffer target = {0};
    _auto_json_ json_t *page = NULL;

    buffer_printf(&target, "/v2/sandboxes/%s/logs?cursor=0&limit=%d", sandbox->id, LOG_PAGE_SIZE);
    if (*after_seq) {
        buffer_add_text(&target, "&after=");
        url_encode(&target, after_seq);
    }

    int r = endpoint_call(sandbox->server, "GET", buffer_text(&target), NULL, &page, err);
    if (r < 0)
        /* The server may know why it is gone. */
        return r == -ENOENT && !strstr(err->message, "it has ended") ? no_such_sandbox(sandbox->id, err) : r;
    if (!json_is_array(json_object_get(page, "logs")))
        return error_set(err, -EPROTO, "the server's reply holds no log");
    *ret = json_incref(json_object_get(page, "logs"));
    return 0;
}

bool remote_sandbox_is_gone(const struct remote_sandbox *sandbox)
{
    struct error ignored;

    return remote_sandbox_control(sandbox, "GET", "", NULL, NULL, &ignored) == -ENOENT;
}

bool remote_sandbox_is_paused(const struct remote_sandbox *sandbox)
{
    _auto_json_ json_t *description = NULL;
    struct error ignored;

    return remote_sandbox_control(sandbox, "GET", "", NULL, &description, &ignored) == 0 &&
           text_equal(reply_text(description, "state"), "paused");
}

void remote_sandbox_add_fields(const struct remote_sandbox *sandbox, struct buffer *fields)
{
    http_write_field(fields, "E2b-Sandbox-Id", sandbox->id);
    http_write_field(fields, "E2b-Sandbox-Port", DATA_PLANE_PORT);
    http_write_field(fields, "X-Access-Token", sandbox->token);
    if (sandbox->user) {
        _auto_free_ char *credentials = xasprintf("%s:", sandbox->user);
        _auto_buffer_ struct buffer value = {0};

        buffer_add_text(&value, "Basic ");
        base64_encode(&value, cursor_of_string(credentials));
        http_write_field(fields, "Authorization", buffer_text(&value));
    }
}

int remote_sandbox_ask(const struct remote_sandbox *sandbox, const char *procedure, json_t *message,
                       struct http_client **ret, struct error *err)
{
    _auto_buffer_ struct buffer fields = {0};

    remote_sandbox_add_fields(sandbox, &fields);

    struct request request = {&sandbox->server->sandboxes, "POST", procedure, buffer_cursor(&fields)};
    return client_ask(&request, message, ret, err);
}

int remote_sandbox_call(const struct remote_sandbox *sandbox, const char *procedure, json_t *message,
                        json_t **ret, struct error *err)
{
    _auto_call_ struct http_client *call = NULL;
    int r = remote_sandbox_ask(sandbox, procedure, message, &call, err);

    return r < 0 ? r : client_read_json(call, ret, err);
}
