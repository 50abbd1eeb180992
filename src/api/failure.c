#include "api/failure.h"

#include "api/access.h"
#include "api/e2b/rpc.h"
#include "api/node/relayed.h"
#include "http/meaning.h"
#include "sandbox/fence.h"

/* Those that have a meaning of ours. */
static const struct http_meaning aliases[] = {
    {EUNAUTHENTICATED, 401, 401, "unauthenticated"},
    {EFORBIDDEN, 403, 403, "permission_denied"},
    {EPORTCLOSED, 502, 503, "unavailable"},
    {ESANDBOXMOVING, 503, 503, "unavailable"},
    {ENEEDSUSE, 428, 428, "unavailable"},
};

static const struct http_meaning *meaning_of(int code)
{
    static const struct http_meaning unexpected = {EIO, 500, 500, "internal"};

    for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
        if (aliases[i].number == -code)
            return &aliases[i];
    return http_meaning_of(code) ?: &unexpected;
}

int status_of_error(const struct error *err)
{
    return meaning_of(err->code)->status;
}

static void reply_as_proxy(struct request *request, int status, const struct error *err)
{
    json_t *body = json_pack("{so so si}", "sandboxId", json_bytes(buffer_cursor(&request->sandbox_id)),
                             "message", json_text(err->message), "code", status);

    if (err->code == -EPORTCLOSED)
        json_object_set_new(body, "port", json_integer(request->port));
    http_reply_json(request->http, status, body);
}

/* Said in the stream, because Python's SDK cannot tell why an HTTP/1.1 body was cut short. */
static void end_stream_of_gone_sandbox(struct request *request)
{
    const char *why = request->sandbox->options.tripwire && request->sandbox->state != SANDBOX_GONE
                          ? "the sandbox was frozen by a tripwire: \"hutch logs\" says why"
                      : sandbox_is_fenced(request->sandbox)
                          ? "the sandbox is moving to another node: connect to it again"
                      : sandbox_is_paused(request->sandbox) ? "the sandbox was paused"
                      : request->sandbox->state == SANDBOX_RUNNING && !request->sandbox->lost_because
                          ? "the sandbox was paused or rolled back"
                          : "the sandbox was killed or reached its end of life";

    rpc_stream_end(request, json_pack("{ss ss}", "code", "unavailable", "message", why));
}

void reply_failure(struct request *request, enum dialect dialect, const struct error *err)
{
    const struct http_meaning *meaning = meaning_of(err->code);
    struct http_exchange *http = request->http;
    bool is_gone = err->code == -ESANDBOXGONE;

    /* What goes wrong inside a sandbox is its own affair, and it could flood our log. */
    if (meaning->status == 500 && !is_gone && dialect == DIALECT_CONTROL && request->port == 0)
        log_error("%s %.*s: %s", http->request.method, (int)http->path.size, http->path.data, err->message);
    if (http->reply.finished || err->code == -ECANCELED || (http->status && dialect != DIALECT_RPC_STREAM))
        return;
    if (http->status && is_gone) {
        end_stream_of_gone_sandbox(request);
        return;
    }
    buffer_truncate(&http->reply_fields, 0);
    http_reply_add_header(http, "Access-Control-Allow-Origin", "*");
    relayed_add_headers(request, err);
    if (meaning->status == 429 || meaning->status == 503)
        http_reply_add_header(http, "Retry-After", "1");

    if (is_gone || err->code == -EPORTCLOSED || err->code == -EFORBIDDEN) {
        reply_as_proxy(request, is_gone ? 502 : meaning->status, err);
    } else if (dialect == DIALECT_VOLUME) {
        http_reply_json(http, meaning->status,
                        json_pack("{ss so}", "code", meaning->rpc_code, "message", json_text(err->message)));
    } else if (dialect == DIALECT_CONTROL || dialect == DIALECT_FILES) {
        http_reply_error(http, meaning->status, err->message);
    } else {
        json_t *failure = json_pack("{ss so}", "code", meaning->rpc_code, "message", json_text(err->message));

        /* A request that was never let in gets no stream. */
        if (dialect == DIALECT_RPC_STREAM && request->team && err->code != -EMEDIUMTYPE &&
            (http->status || err->code != -ESANDBOXMOVING))
            rpc_stream_end(request, failure);
        else
            http_reply_json(http, meaning->rpc_status, failure);
    }
}
