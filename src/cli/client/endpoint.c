#include "cli/client/endpoint.h"

#include "base/config.h"
#include "base/local_server.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/client/client.h"
#include "fleet/headers.h"
#include "http/url.h"

#define PAGE_SIZE 100

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static int parse_url(const char *origin, const char *url, struct address *ret, struct error *err)
{
    if (!address_parse_url(url, ret))
        return error_set(err, -EINVAL, "%s is \"%s\": it must look like http://HOST:PORT or https://HOST",
                         origin, url);
    return 0;
}

static int find_local(const char *state_dir, struct endpoint *ret, struct error *err)
{
    struct local_server local;
    int r;

    if ((r = local_server_find(state_dir, &local, err)) < 0 ||
        (r = parse_url("the local server's address", local.local_url, &ret->api, err)) < 0)
        return r;
    ret->sandboxes = ret->api;
    text_copy(ret->key, sizeof ret->key, local.api_key);
    return 0;
}

/* A key goes only to the address that came with it: the variables are never mixed with a state folder. */
int endpoint_find(const char *state_dir, struct endpoint *ret, struct error *err)
{
    const char *api_url = variable("E2B_API_URL");
    const char *sandbox_url = variable("E2B_SANDBOX_URL");
    const char *key = variable("E2B_API_KEY");
    int r;

    if (state_dir || !api_url)
        return find_local(state_dir ?: DEFAULT_STATE_DIR, ret, err);
    if ((r = parse_url("E2B_API_URL", api_url, &ret->api, err)) < 0 ||
        (r = parse_url("E2B_SANDBOX_URL", sandbox_url ?: api_url, &ret->sandboxes, err)) < 0)
        return r;
    if (!key)
        return error_set(
            err, -EINVAL,
            "E2B_API_URL is set but E2B_API_KEY is not: \"hutch env\" on the server prints both");
    if (!text_copy(ret->key, sizeof ret->key, key))
        return error_set(err, -EINVAL, "E2B_API_KEY is too long: \"hutch env\" on the server prints the key");
    return 0;
}

/* Once for as long as it lasts, however many pages or rounds there are. */
static void warn_if_partial(const char *target, const char *nodes)
{
    static json_t *by_path;
    size_t length = strcspn(target, "?");

    by_path = by_path ?: json_object();
    if (*nodes && !text_equal(nodes, json_string_value(json_object_getn(by_path, target, length)) ?: ""))
        cli_fail("this is partial, since some nodes do not answer: %s", nodes);
    if (*nodes)
        json_object_setn_new_nocheck(by_path, target, length, json_string_nocheck(nodes));
    else
        json_object_deln(by_path, target, length);
}

int endpoint_ask(const struct endpoint *server, const char *method, const char *target, json_t *body,
                 struct http_client **ret, struct error *err)
{
    _auto_buffer_ struct buffer fields = {0};

    http_write_field(&fields, "X-API-Key", server->key);

    int r =
        client_ask(&(struct request){&server->api, method, target, buffer_cursor(&fields)}, body, ret, err);
    if (r >= 0)
        warn_if_partial(target, http_header(&(*ret)->reply, HEADER_PARTIAL) ?: "");
    return r;
}

int endpoint_call(const struct endpoint *server, const char *method, const char *target, json_t *body,
                  json_t **ret, struct error *err)
{
    _auto_call_ struct http_client *call = NULL;
    int r = endpoint_ask(server, method, target, body, &call, err);

    return r < 0 ? r : client_read_json(call, ret, err);
}

int endpoint_list(const struct endpoint *server, const char *path, const char *query, json_t **ret,
                  struct error *err)
{
    _auto_json_ json_t *all = json_array();
    _auto_buffer_ struct buffer target = {0};

    buffer_printf(&target, "%s?limit=%d%s", path, PAGE_SIZE, query);
    for (size_t first_page_size = target.size;;) {
        _auto_call_ struct http_client *call = NULL;
        _auto_json_ json_t *page = NULL;
        int r;

        if ((r = endpoint_ask(server, "GET", buffer_text(&target), NULL, &call, err)) < 0 ||
            (r = client_read_json(call, &page, err)) < 0)
            return r;
        if (json_array_extend(all, page) < 0)
            return error_set(err, -EPROTO, "the server's reply is not a list");

        const char *token = http_header(&call->reply, "X-Next-Token");
        if (!token || !*token)
            break;
        buffer_truncate(&target, first_page_size);
        buffer_add_text(&target, "&nextToken=");
        url_encode(&target, token);
    }
    *ret = take_pointer(&all);
    return 0;
}
