/* What api and gateways read in a request's head: whom it is for, its route, and our own cookies. */
#include "serving.h"

#include "http/aim.h"

#include "api/e2b/port.c" /* NOLINT(bugprone-suspicious-include): for its add_foreign_cookies(). */

static void require_route(struct cursor path)
{
    _auto_buffer_ struct buffer again = {0};
    struct cursor id, name, item;

    if (!path_matches("/a/{id}/{name}/b/{item}", path, &id, &name, &item))
        return;
    require(id.size > 0 && !holds(id, LITERAL("/")) && !holds(name, LITERAL("/")) &&
            !holds(item, LITERAL("/")));
    buffer_printf(&again, "/a/%.*s/%.*s/b/%.*s", (int)id.size, id.data, (int)name.size, name.data,
                  (int)item.size, item.data);
    require(same_bytes(buffer_cursor(&again), path) && path_matches("/a/{id}*", path, &id, &name, &item));
}

static void read_aim(struct http_exchange *x, void *ret_is_aimed)
{
    _auto_buffer_ struct buffer id = {0};
    struct error err = {0};
    bool is_on_own_host;
    uint16_t port = 0;

    require_route(x->path);
    if (accepted(aim_read(x, "1-own.example", &id, &port, &is_on_own_host, &err), &err)) {
        require(strlen(buffer_text(&id)) == id.size && (port > 0 || id.size == 0));
        require(is_on_own_host || (id.size > 0 && !strpbrk(buffer_text(&id), "./-")));
        *(bool *)ret_is_aimed = id.size > 0;
    }
    http_reply_error(x, 404, "no such thing");
}

static bool run_aim(struct cursor input)
{
    _auto_pieces_ struct pieces client = pieces_whole(input);
    bool is_aimed = false;

    serve_one(&client, read_aim, &is_aimed);
    return is_aimed;
}

static void sow_aim(void)
{
    sow(LITERAL("GET /a/x/y%2F/b/z?q HTTP/1.1\r\nHost: 8080-Abc234.own.example:443\r\n\r\n"));
    sow(LITERAL(
        "GET /files HTTP/1.1\r\nHost: 1-own.example\r\nE2b-Sandbox-Id: a\r\nE2b-Sandbox-Port: 1\r\n\r\n"));
}

#define TOKEN "0123abcd"

/* A sandbox's server gets neither its tokens nor the console's session. */
static bool run_cookies(struct cursor input)
{
    static struct sandbox sandbox = {.access_token = TOKEN, .traffic_token = "other"};
    _auto_free_ char *header = take_text(&input);
    _auto_buffer_ struct buffer fields = {0};

    add_foreign_cookies(&(struct request){.sandbox = &sandbox}, header, &fields);
    require(!holds(buffer_cursor(&fields), LITERAL(TOKEN)));
    require(!holds(buffer_cursor(&fields), LITERAL("; " OWN_COOKIE_PREFIX)));
    require(!holds(buffer_cursor(&fields), LITERAL("Cookie\0" OWN_COOKIE_PREFIX)));
    return fields.size > 0;
}

static void sow_cookies(void)
{
    sow(LITERAL("a=b;" OWN_COOKIE_PREFIX "s=1; __Host-" OWN_COOKIE_PREFIX "t=2;\tc=" TOKEN "; d=e2b_0"));
}

FUZZ_TARGET(headers, 5000, {'a', run_aim, sow_aim}, {'c', run_cookies, sow_cookies})
