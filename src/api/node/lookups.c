/* What a gateway must know before it can choose a node. Whoever gets the request then checks it as ever. */
#include "api/node/handlers.h"

#include "api/console/sessions.h"
#include "api/e2b/idempotency.h"
#include "api/e2b/signature.h"
#include "api/mcp/session.h"
#include "api/node/relayed.h"
#include "base/memory.h"
#include "base/text.h"
#include "sandbox/fence.h"
#include "sandbox/snapshots.h"
#include "template/build.h"
#include "template/catalog.h"

#define ORDER_KEPT_MS 10000LL

static const struct api_key *key_in(const json_t *body)
{
    const char *secret = json_get_text(body, "secret");

    return text_after(secret, SESSION_PREFIX) ? session_key(secret) : key_by_secret(cursor_of_string(secret));
}

int handle_node_caller(struct request *request, struct error *err)
{
    if (request_read_json(request, err) < 0 || relayed_catch_up(request, err) < 0)
        return err->code;

    const struct api_key *key = key_in(request->body);
    return replied(http_reply_json(request->http, 200,
                                   json_pack("{ss}", "team", key && key_is_active(key) ? key->team : "")));
}

static bool holds_session(const json_t *body, const char *query_text)
{
    const struct api_key *key = key_in(body);
    _auto_(query_free) struct query query = {0};
    _auto_(setup_free) struct setup setup = {0};
    struct error ignored;

    if (!key || query_parse(cursor_of_string(query_text), &query, &ignored) < 0 ||
        setup_parse(&query, &setup, &ignored) < 0)
        return false;

    _auto_session_ struct session *session = session_find(key, "", &setup);
    return session;
}

/* Gateways that get one Idempotency-Key at once must try the same nodes. The first proposal holds. */
static json_t *agreed_order(const json_t *body)
{
    static json_t *newer, *older;
    static int64_t turned_at_ms;
    _auto_free_ char *key = xasprintf("%s %s", json_get_text(body, "team"), json_get_text(body, "name"));
    int64_t since_ms = clock_monotonic_ms() - turned_at_ms;

    if (!newer || since_ms > ORDER_KEPT_MS) {
        json_decref(older);
        older = take_pointer(&newer);
        if (since_ms > 2 * ORDER_KEPT_MS)
            json_object_clear(older);
        newer = json_object();
        turned_at_ms += since_ms;
    }
    if (!json_object_get(older, key) && !json_object_get(newer, key))
        json_object_set(newer, key, json_object_get(body, "order"));
    return json_object_get(older, key) ?: json_object_get(newer, key);
}

static bool holds(const json_t *body, json_int_t *ret_made_at_ms)
{
    const char *team = json_get_text(body, "team"), *kind = json_get_text(body, "kind"),
               *name = json_get_text(body, "name");
    _auto_snapshot_ struct snapshot *snapshot =
        text_equal(kind, "snapshot") ? snapshot_find(team, name) : NULL;
    _auto_volume_ struct volume *volume = text_equal(kind, "volume") ? volume_find(team, name) : NULL;
    const struct build *build = text_equal(kind, "build") ? build_find(name) : NULL;
    _auto_template_ struct sandbox_template *from = NULL;
    struct error ignored;

    *ret_made_at_ms = snapshot ? snapshot->created_at_ms : 0;
    return snapshot || volume || (build && text_equal(json_get_text(build->record, "team"), team)) ||
           (text_equal(kind, "template") &&
            (catalog_find(team, name) || catalog_resolve(team, name, &from, &ignored) == 0)) ||
           (text_equal(kind, "receipt") && idempotency_key_is_known(team, name)) ||
           (text_equal(kind, "session") && holds_session(body, name));
}

int handle_node_holds(struct request *request, struct error *err)
{
    if (request_read_json(request, err) < 0)
        return err->code;

    json_t *order = json_object_get(request->body, "order") ? agreed_order(request->body) : NULL;
    json_int_t made_at_ms;
    bool is_here = holds(request->body, &made_at_ms);

    return replied(http_reply_json(
        request->http, 200,
        json_pack("{sb sI sO*}", "holds", is_here, "made_at_ms", made_at_ms, "order", order)));
}

/* It takes the method and the query of the signed URL. */
int handle_node_signed(struct request *request, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = NULL;
    struct error ignored;

    signature_find_sandbox(request, &sandbox, &ignored);
    return replied(
        http_reply_json(request->http, 200, json_pack("{ss*}", "id", sandbox ? sandbox->id : NULL)));
}
