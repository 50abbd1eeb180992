/* Decides which plane a request is for, and which route. */
#include "api/router.h"

#include "api/access.h"
#include "api/failure.h"
#include "api/routes.h"
#include "base/text.h"

static const struct route *routes_for(uint16_t port)
{
    return port == 0                  ? control_routes
           : port == ENVD_PORT        ? envd_routes
           : port == INTERPRETER_PORT ? interpreter_routes
                                      : port_routes;
}

static int find_route(struct request *request, struct error *err)
{
    const struct http_exchange *http = request->http;
    const char *other_method = NULL;
    int shown = (int)MIN_OF(http->path.size, (size_t)200);

    for (const struct route *route = routes_for(request->port); route->path; route++) {
        struct cursor id = {0}, name = {0}, item = {0};

        if (!path_matches(route->path, http->path, &id, &name, &item))
            continue;
        if (!method_matches(route->method, http->request.method)) {
            other_method = route->method;
            continue;
        }
        if (!url_decode(&request->sandbox_id, id, false) || !url_decode(&request->path_name, name, false) ||
            !url_decode(&request->path_item, item, false))
            return error_set(err, -EINVAL, "an id in the path holds a broken %% escape or a NUL");
        request->route = route;
        return 0;
    }
    if (other_method)
        return error_set(err, -EBADRQC, "%.*s does not take %s: use %s", shown, http->path.data,
                         http->request.method, other_method);
    return error_set(err, -ENOENT, "there is no route %s %.*s", http->request.method, shown, http->path.data);
}

/* Credentials travel in headers and never in cookies, so any origin may ask. */
static bool answer_preflight(struct http_exchange *http)
{
    const char *headers = http_header(&http->request, "Access-Control-Request-Headers");

    if (!text_equal(http->request.method, "OPTIONS"))
        return false;
    http_reply_add_header(http, "Access-Control-Allow-Methods", "GET, HEAD, POST, PUT, PATCH, DELETE");
    if (headers)
        http_reply_add_header(http, "Access-Control-Allow-Headers", headers);
    http_reply_add_header(http, "Access-Control-Max-Age", "7200");
    http_reply_empty(http, 204);
    return true;
}

static int check_transport(const struct request *request, struct error *err)
{
    const struct http_connection *connection = request->http->connection;
    const struct config *config = &request->server->config;
    char url[AUTHORITY_SIZE + 8];

    if (*config->cluster.node)
        return connection->has_certificate || connection->is_loopback ||
                       (cursor_equals(request->http->path, "/health") && request->port == 0)
                   ? 0
                   : error_set(err, -EACCES, "this is a node of a fleet: use a gateway, at %s",
                               config_public_url(config, url));
    return config_check_connection(config, connection->is_tls, connection->is_loopback, err);
}

static int dispatch(struct request *request, struct error *err)
{
    struct http_exchange *http = request->http;
    int r;

    if ((r = aim_read(http, request->server->config.public_url.host, &request->sandbox_id, &request->port,
                      &request->is_on_own_host, err)) < 0 ||
        (r = check_transport(request, err)) < 0)
        return r;

    /* What goes to a sandbox's own server is passed on as it is, and that server sets its own policy. */
    if (routes_for(request->port) != port_routes) {
        if (http_header(&http->request, "Origin")) {
            http_reply_add_header(http, "Access-Control-Allow-Origin", "*");
            http_reply_add_header(http, "Access-Control-Expose-Headers", "*");
        }
        if (answer_preflight(http))
            return 0;
        if ((r = query_parse(http->query, &request->query, err)) < 0)
            return r;
    }
    return (r = find_route(request, err)) < 0 ? r : access_perform(request, err);
}

static enum dialect dialect_of(const struct request *request)
{
    struct cursor path = request->http->path;

    if (request->route)
        return request->route->dialect;
    return request->port == ENVD_PORT &&
                   (cursor_accept(&path, "/process.") || cursor_accept(&path, "/filesystem."))
               ? DIALECT_RPC
               : DIALECT_CONTROL;
}

void router_handle(struct http_exchange *http, void *handover)
{
    _auto_(request_free) struct request request = {.http = http, .server = handover, .deadline_ms = NEVER};
    struct error err;

    if (dispatch(&request, &err) < 0) {
        /* A method that the SDK may know and we do not is no missing file. */
        if (!request.route && err.code == -ENOENT && dialect_of(&request) == DIALECT_RPC)
            err.code = -ENOSYS;
        fiber_set_deadline(NEVER);
        reply_failure(&request, dialect_of(&request), &err);
    }
    log_debug("%s %.*s: %d", http->request.method, (int)http->path.size, http->path.data, http->status);
}
