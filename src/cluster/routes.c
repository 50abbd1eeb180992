#include "cluster/routes.h"

#include "base/text.h"
#include "cluster/handlers.h"
#include "cluster/moves.h"
#include "fleet/headers.h"
#include "http/meaning.h"
#include "http/relay.h"

/* A body up to this is read first, so that a call can follow a sandbox that moves. */
#define HELD_SIZE_MAX (64 * KIB)
#define START_AWAITED_MS 5000

enum body {
    BODY_JSON,
    BODY_STREAMED
};

struct gateway_route {
    const char *method; /* NULL: any */
    const char *path;
    enum body body;
    int (*handle)(struct call *call, struct error *err);
};

static int refuse_node_route(struct call *call, struct error *err)
{
    return error_set(err, -EACCES, "only gateways may call the routes under " NODE_ROUTE);
}

/* The first that fits. What all nodes share is answered by one, so it needs no line here. */
/* clang-format off */
static const struct gateway_route routes[] = {
    {NULL,      NODE_ROUTE "/*",                          BODY_STREAMED, refuse_node_route},
    {"OPTIONS", "*",                                      BODY_JSON,     call_relay_home},
    {"GET",     "/health",                                BODY_JSON,     answer_health},
    {"GET",     "/hutch/v1/nodes",                        BODY_JSON,     answer_nodes},

    {"POST",    "/sandboxes",                             BODY_JSON,     place_create},
    {"POST",    "/v2/sandboxes",                          BODY_JSON,     place_create},
    {"GET",     "/sandboxes",                             BODY_JSON,     merge_all_sandboxes},
    {"GET",     "/v2/sandboxes",                          BODY_JSON,     merge_sandboxes},
    {"GET",     "/sandboxes/metrics",                     BODY_JSON,     merge_latest_metrics},
    {"POST",    "/sandboxes/{id}/snapshots",              BODY_JSON,     route_snapshot_create},
    {"POST",    "/hutch/v1/sandboxes/{id}/rollback",      BODY_JSON,     route_with_snapshot},
    {NULL,      "/hutch/v1/sandboxes/{id}/diff*",         BODY_JSON,     route_with_snapshot},
    {NULL,      "/sandboxes/{id}*",                       BODY_JSON,     route_to_sandbox},
    {NULL,      "/v2/sandboxes/{id}*",                    BODY_JSON,     route_to_sandbox},
    {NULL,      "/hutch/v1/sandboxes/{id}*",              BODY_JSON,     route_to_sandbox},

    {"GET",     "/snapshots",                             BODY_JSON,     merge_snapshots},
    {"DELETE",  "/templates/tags",                        BODY_JSON,     call_relay_home},
    {"DELETE",  "/templates/{name}",                      BODY_JSON,     route_template_delete},
    {"GET",     "/templates/{name}/builds/{item}/*",      BODY_JSON,     route_to_build},
    {"POST",    "/v2/templates/{name}/builds/{item}",     BODY_JSON,     route_to_build},
    {"POST",    "/hutch/v1/builds",                       BODY_STREAMED, route_build_order},
    {"DELETE",  "/hutch/v1/builds/{name}",                BODY_JSON,     route_to_build},
    {"PUT",     "/hutch/v1/uploads/*",                    BODY_STREAMED, call_relay_home},
    {"POST",    "/hutch/v1/prune",                        BODY_JSON,     merge_prune},

    {"POST",    "/volumes",                               BODY_JSON,     route_volume_create},
    {"GET",     "/volumes",                               BODY_JSON,     merge_volumes},
    {NULL,      "/volumes/{name}",                        BODY_JSON,     route_to_volume},
    {NULL,      "/volumecontent/{name}*",                 BODY_STREAMED, route_by_mark},
    {NULL,      "/mcp",                                   BODY_STREAMED, route_mcp},

    {"GET",     "/hutch/v1/server",                       BODY_JSON,     merge_server},
    {"GET",     "/hutch/v1/usage",                        BODY_JSON,     merge_usage},
    {"GET",     "/hutch/v1/metrics",                      BODY_JSON,     merge_prometheus},
    {"POST",    "/hutch/v1/console/session",              BODY_JSON,     route_sign_in},
    {"GET",     "/hutch/v1/approvals",                    BODY_JSON,     merge_approvals},
    {NULL,      "/hutch/v1/approvals/{name}*",            BODY_JSON,     route_by_mark},
    {"GET",     "/hutch/v1/audit",                        BODY_JSON,     merge_audit},
    {"GET",     "/hutch/v1/audit/head",                   BODY_JSON,     route_audit_head},
    {"GET",     "/hutch/v1/audit/outputs/{name}",         BODY_JSON,     route_audit_output},
    {NULL,      "*",                                      BODY_JSON,     call_relay_home},
};
/* clang-format on */

static void choose_fields(struct call *call)
{
    const struct http_head *head = &call->http->request;
    struct cursor fields = buffer_cursor(&head->fields);
    const struct config *config = call->config;

    for (struct http_field field; http_next_field(&fields, &field);)
        if (!http_is_hop_by_hop(head, field.name) && !text_after_nocase(field.name, FLEET_HEADER_PREFIX))
            http_add_field(&call->fields, field.name, field.value);
    http_add_field(&call->fields, HEADER_FOR_CLIENT, "1");
    if (call->http->connection->is_tls || (config->allow_plain_http && config->public_url.tls))
        http_add_field(&call->fields, HEADER_CLIENT_TLS, "1");
}

/* Python's SDK sends the one message of a call in chunks, if the reply is a stream. */
static bool is_one_message(const struct call *call)
{
    struct cursor path = call->http->path;

    return call->port == ENVD_PORT &&
           (cursor_accept(&path, "/filesystem.Filesystem/") ||
            (cursor_accept(&path, "/process.Process/") && !cursor_accept(&path, "StreamInput")));
}

static int hold_chunks_if_small(struct call *call, struct error *err)
{
    struct cursor piece;
    int r = 1;

    while (call->body.size <= HELD_SIZE_MAX && (r = http_request_read(call->http, &piece, err)) > 0)
        buffer_add_cursor(&call->body, piece);
    call->is_repeatable = r == 0;
    return MIN_OF(r, 0);
}

/* And not for a server in the sandbox. */
static bool is_for_hutch(const struct call *call)
{
    return call->port == 0 || call->port == ENVD_PORT || call->port == INTERPRETER_PORT;
}

static int hold_small_body(struct call *call, struct error *err)
{
    const struct http_exchange *http = call->http;
    int64_t length = http->request.body_length;

    /* A sandbox's own server may want to answer before the body has come. */
    if (length == 0 ||
        (is_for_hutch(call) && length > 0 && length <= (int64_t)HELD_SIZE_MAX && !http->awaits_continue))
        return call_read_body(call, HELD_SIZE_MAX, err);
    return length < 0 && !http->awaits_continue && is_one_message(call) ? hold_chunks_if_small(call, err) : 0;
}

static int dispatch_control(struct call *call, struct error *err)
{
    const struct gateway_route *route = routes;
    struct cursor id, name, item;

    for (;; route++) {
        id = name = item = (struct cursor){0};
        if (method_matches(route->method, call->http->request.method) &&
            path_matches(route->path, call->http->path, &id, &name, &item))
            break;
    }
    if (!url_decode(&call->id, id, false) || !url_decode(&call->name, name, false) ||
        !url_decode(&call->item, item, false))
        return error_set(err, -EINVAL, "an id in the path holds a broken %% escape or a NUL");
    if (query_parse(call->http->query, &call->query, err) < 0)
        return err->code;
    if (route->body == BODY_STREAMED)
        return hold_small_body(call, err) ?: route->handle(call, err);

    /* A stranger must not use up the memory that bodies may have. */
    int64_t length = call->http->request.body_length;
    if (length < 0 || length > (int64_t)HELD_SIZE_MAX) {
        if (call_find_team(call, err) < 0)
            return err->code;
        if (!*call->team)
            return call_relay_home(call, err);
    }
    return call_read_body(call, HTTP_JSON_SIZE_MAX, err) ?: route->handle(call, err);
}

static int check_transport(const struct call *call, struct error *err)
{
    const struct http_connection *connection = call->http->connection;

    return config_check_connection(call->config, connection->is_tls, connection->is_loopback, err);
}

static int await_start(struct call *call, struct error *err)
{
    for (int64_t until_ms = clock_monotonic_ms() + START_AWAITED_MS;
         !members_are_known() || !moves_are_known();)
        if (clock_monotonic_ms() > until_ms || fiber_sleep(20) < 0)
            return answer_gateway_health(call, err);
    return 0;
}

static int dispatch(struct call *call, struct error *err)
{
    bool is_on_own_host;

    if (aim_read(call->http, call->config->public_url.host, &call->id, &call->port, &is_on_own_host, err) < 0)
        return err->code;
    if (call->port == 0 && cursor_equals(call->http->path, "/hutch/v1/gateway/health"))
        return answer_gateway_health(call, err);
    if (check_transport(call, err) < 0 || await_start(call, err) < 0)
        return err->code;
    choose_fields(call);
    if (call->port == 0)
        return dispatch_control(call, err);
    return hold_small_body(call, err) ?: (call->id.size > 0 ? route_to_sandbox : route_signed_url)(call, err);
}

static void reply_failure(struct call *call, struct error *err)
{
    /* Whatever else fails at a gateway is a node's or Kubernetes' absence. */
    const struct http_meaning *meaning = http_meaning_of(err->code) ?: http_meaning_of(-EINPROGRESS);
    struct http_exchange *http = call->http;
    struct cursor path = http->path;
    bool is_rpc = call->port == ENVD_PORT &&
                  (cursor_accept(&path, "/process.") || cursor_accept(&path, "/filesystem."));

    /* The fleet's machines are no business of those who visit a sandbox's own server. */
    if (meaning->status == 503 && !is_for_hutch(call))
        error_write(err, err->code, "sandbox \"%s\" cannot be reached now: try again later",
                    buffer_text(&call->id));
    buffer_truncate(&http->reply_fields, 0);
    http_reply_add_header(http, "Access-Control-Allow-Origin", "*");
    if (meaning->status == 429 || meaning->status == 503)
        http_reply_add_header(http, "Retry-After", "1");
    /* These two kinds of client take a word for the code. */
    if (is_rpc || (call->port == 0 && cursor_accept(&path, "/volumecontent/")))
        http_reply_json(http, is_rpc ? meaning->rpc_status : meaning->status,
                        json_pack("{ss so}", "code", meaning->rpc_code, "message", json_text(err->message)));
    else
        http_reply_error(http, meaning->status, err->message);
}

void gateway_handle(struct http_exchange *http, void *config)
{
    _auto_(call_free) struct call call = {.http = http, .config = config};
    struct error err;

    if (dispatch(&call, &err) < 0 && !http->status && err.code != -ECANCELED)
        reply_failure(&call, &err);
    log_debug("%s %.*s: %d", http->request.method, (int)http->path.size, http->path.data, http->status);
}
