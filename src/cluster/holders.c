/* Calls that belong to the node that has their sandbox, approval or session. */
#include "base/memory.h"
#include "base/text.h"
#include "cluster/handlers.h"
#include "cluster/merge.h"
#include "cluster/moves.h"
#include "fleet/headers.h"
#include "http/mcp.h"

#define MOVE_AWAITED_MS 30000
#define LOOK_AGAIN_MS 200
#define LOOKUP_MS 5000
#define SEARCHES_MAX 16

/* Where it is although no Move says so: this gateway may be behind, or two nodes may share a mark. */
static struct node *other_holder(const char *id, const struct node *tried)
{
    struct node *owner = move_owner(id);

    if (owner && owner != tried)
        return owner;
    list_for_each (struct node, node, &nodes, link)
        if (node != tried && json_object_get(json_object_get(node->holdings, "newcomers"), id))
            return node;
    list_for_each (struct node, node, &nodes, link)
        if (node != tried && node->answers && text_after(id, node->mark) &&
            text_after(id, tried ? tried->mark : ""))
            return node;
    return NULL;
}

bool sandbox_may_be_elsewhere(const char *id, const struct node *tried)
{
    return move_is_under_way(id) || tried->draining_since_ms || other_holder(id, tried);
}

static int64_t move_revision(const char *id)
{
    return json_get_integer(json_object_get(moves_all(), id), "revision");
}

static bool await_move(const char *id, int64_t until_ms)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(LOOK_AGAIN_MS);
    const int64_t before = move_revision(id);
    int r = 0;

    if (clock_monotonic_ms() >= until_ms)
        return false;
    while (r == 0 && move_revision(id) == before)
        r = waiters_wait(&moves_changed);
    return r != -ECANCELED;
}

int route_to_sandbox(struct call *call, struct error *err)
{
    const char *id = buffer_text(&call->id);
    int64_t until_ms = clock_monotonic_ms() + MOVE_AWAITED_MS;
    struct node *other = NULL;

    /* It has only one try. */
    while (!call->is_repeatable && move_has_fenced(id) && await_move(id, until_ms))
        ;
    for (;;) {
        struct node *node = other ?: move_owner(id) ?: other_holder(id, NULL);
        bool may_wait = clock_monotonic_ms() < until_ms;

        if (!node && !move_is_under_way(id))
            return call_relay_home(call, err); /* which says that there is none */

        call->setback = SETBACK_UNREACHED;
        int r = node ? call_relay(call, node, (may_wait ? SETBACK_MOVING : 0) | (other ? 0 : SETBACK_UNKNOWN),
                                  err)
                     : 0;

        if (!call->setback)
            return r;
        if (call->setback == SETBACK_UNKNOWN) {
            if (!move_is_under_way(id) || !await_move(id, until_ms))
                other = other_holder(id, node) ?: node;
        } else if (call->setback == SETBACK_BROKEN) {
            return error_set(
                err, -EHOSTUNREACH,
                "sandbox \"%s\" is on node %s, which stopped answering in the middle of the call", id,
                node->name);
        } else if (call->setback == SETBACK_MOVING) {
            other = NULL;
            if (!await_move(id, until_ms) && clock_monotonic_ms() < until_ms)
                return error_set(err, -ECANCELED, "the client has gone");
        } else if (!move_is_under_way(id) || !await_move(id, until_ms)) {
            if (node && !other && (other = other_holder(id, node)))
                continue;
            return node ? node_is_away(node, "sandbox", id, err)
                        : error_set(err, -EHOSTUNREACH,
                                    "sandbox \"%s\" has left its node, and no other has taken it yet: try "
                                    "again later",
                                    id);
        }
    }
}

/* Anybody can ask for this, and each node tries every sandbox that it has. So few go on at once. */
static int search_for_signer(const struct question *question, struct gathering *ret, struct error *err)
{
    static struct waiters ended = WAITERS_INIT(ended);
    static size_t count;

    for (int64_t until_ms = clock_monotonic_ms() + LOOKUP_MS; count >= SEARCHES_MAX;) {
        _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(until_ms - clock_monotonic_ms());

        if (clock_monotonic_ms() >= until_ms || waiters_wait(&ended) < 0)
            return error_set(err, -EUSERS,
                             "the gateway looks up its most of %d signed URLs at once: try again",
                             SEARCHES_MAX);
    }

    _auto_choice_ struct choice asked = choice_of_home("");
    while (asked.count > 0 && !asked.items[asked.count - 1].node->answers)
        asked.count--;
    count++;
    gather(&asked, question, LOOKUP_MS, ret);
    count--;
    waiters_wake(&ended);
    return 0;
}

int route_signed_url(struct call *call, struct error *err)
{
    _auto_free_ char *target =
        xasprintf(NODE_ROUTE "/signed?%.*s", (int)call->http->query.size, call->http->query.data);
    _auto_gathering_ struct gathering gathering = {0};
    bool is_unsure = false;
    bool is_read = method_matches("GET", call->http->request.method);

    if (!memmem(target, strlen(target), "signature=", strlen("signature=")) ||
        text_equal(call->http->request.method, "OPTIONS"))
        return call_relay_home(call, err);
    if (search_for_signer(&(struct question){.method = is_read ? "GET" : "POST", .target = target},
                          &gathering, err) < 0)
        return err->code;
    for_each_answer (answer, &gathering) {
        is_unsure |= !answer->head.status;
        if (*json_get_text(answer->json, "id")) {
            buffer_add_text(&call->id, json_get_text(answer->json, "id"));
            return route_to_sandbox(call, err);
        }
    }
    list_for_each (struct node, node, &nodes, link)
        is_unsure |= node_is_expected(node) && !node->answers;
    return is_unsure
               ? error_set(err, -EHOSTUNREACH,
                           "the URL may be for a sandbox on a node that does not answer: try again later")
               : call_relay_home(call, err);
}

static int relay_by_mark(struct call *call, const char *what, const char *id, struct error *err)
{
    struct node *node = node_by_mark(id);
    int r = node ? call_relay(call, node, 0, err) : call_relay_home(call, err);

    return node && call->setback == SETBACK_UNREACHED ? node_is_away(node, what, id, err) : r;
}

int route_by_mark(struct call *call, struct error *err)
{
    struct cursor path = call->http->path;

    return relay_by_mark(call, cursor_accept(&path, "/volumecontent") ? "volume" : "approval",
                         buffer_text(&call->name), err);
}

/* A tool calls only its own node, so that must learn beforehand what the team holds on the others. */
static int hold_mcp_message(struct call *call, struct error *err)
{
    int64_t length = call->http->request.body_length;

    if (length > (int64_t)MCP_MESSAGE_SIZE_MAX || text_equal(call->http->request.method, "DELETE"))
        return 0;
    call->may_take_long = true;
    http_add_field(&call->fields, HEADER_MAY_GROW, "1");
    return call_read_body(call, MCP_MESSAGE_SIZE_MAX, err);
}

int route_mcp(struct call *call, struct error *err)
{
    const char *id = http_header(&call->http->request, "Mcp-Session-Id");

    if (call_find_team(call, err) < 0)
        return err->code;
    if (!*call->team)
        return call_relay_home(call, err);
    if (hold_mcp_message(call, err) < 0)
        return err->code;
    buffer_add_text(&call->id, query_get(&call->query, "sandbox") ?: "");
    if (call->id.size > 0)
        return route_to_sandbox(call, err);
    if (id && !query_get(&call->query, "session"))
        return relay_by_mark(call, "the MCP session", id, err);

    /* By its name alone, since the times in a URL may change within a session. */
    const char *name = query_get(&call->query, "session");
    _auto_free_ char *text =
        name ? xasprintf("%s %s", call->team, name) : xasprintf("%lld", (long long)clock_monotonic_ms());
    _auto_choice_ struct choice choice = choice_of_home(text), holders = {0};
    if (name)
        gather_holders(NULL,
                       json_pack("{ss so so}", "kind", "session", "name", json_bytes(call->http->query),
                                 "secret", json_text(call_secret(call))),
                       &holders);

    const char *template = query_get(&call->query, "template");
    struct node *silent, *anchor = holders.count == 0 && template
                                       ? find_holder(call->team, "snapshot", template, &silent)
                                       : NULL;
    if (anchor)
        choice_add(&holders, anchor, 0);
    return call_relay_to_first(call, holders.count > 0 ? &holders : &choice, 0, err);
}

/* A link is known only to the node that made it, and starts with its mark. */
int route_sign_in(struct call *call, struct error *err)
{
    _auto_free_ char *token = call_body_text(call, "token");
    struct node *node = node_by_mark(token);

    return node ? call_relay(call, node, 0, err) : call_relay_home(call, err);
}
