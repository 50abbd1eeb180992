/* What a gateway answers itself. */
#include "cluster/handlers.h"
#include "cluster/moves.h"

int answer_gateway_health(struct call *call, struct error *err)
{
    if (!members_are_known() || !moves_are_known())
        return error_set(err, -EHOSTUNREACH,
                         "this gateway has not read its fleet from Kubernetes yet: its log says why");
    return call_reply_json(call, json_pack("{ss}", "status", "ok"));
}

int answer_health(struct call *call, struct error *err)
{
    list_for_each (struct node, node, &nodes, link)
        if (node_is_open(node))
            return answer_gateway_health(call, err);
    return error_set(err, -EHOSTUNREACH, "no node takes sandboxes now: \"hutch node ls\" shows why");
}

static const char *state_of(const struct node *node)
{
    return !node->answers            ? "unreachable"
           : node->is_drained        ? "drained"
           : node->draining_since_ms ? "draining"
           : !node_is_open(node)     ? "unready"
           : node_has_room(node)     ? "ready"
                                     : "full";
}

static json_t *describe(const struct node *node)
{
    const json_t *status = node->answers ? node->status : NULL,
                 *holdings = node->answers ? node->holdings : NULL;

    return json_pack(
        "{ss ss sb sb sO? sO? sI sI sO? sO? so ss*}", "id", node->name, "state", state_of(node), "ready",
        node_is_ready(node), "draining", node->draining_since_ms != 0, "sandboxes",
        json_object_get(status, "sandboxes"), "maxSandboxes", json_object_get(status, "max_sandboxes"),
        "memoryMB", (json_int_t)(json_get_integer(status, "memory") / (int64_t)MIB), "memoryAvailableMB",
        (json_int_t)(json_get_integer(status, "memory_available") / (int64_t)MIB), "tiers",
        json_object_get(holdings, "tiers"), "version", json_object_get(holdings, "version"), "staying",
        node->draining_since_ms && node->staying ? json_incref(node->staying) : json_array(), "trouble",
        node->answers ? NULL
        : !node->port ? "its pod is not running"
                      : node->trouble.message);
}

int answer_nodes(struct call *call, struct error *err)
{
    const struct question question = call_question(call);
    _auto_choice_ struct choice judges = choice_of_home(""), all = choice_by_hash("");
    _auto_answer_ struct answer verdict = {0};

    fleet_has_no_node(&verdict.failure);
    for (size_t i = 0;
         i < MIN_OF(judges.count, (size_t)3) && (!verdict.head.status || verdict.head.status >= 500); i++) {
        answer_free(&verdict);
        node_ask(judges.items[i].node, &question, &verdict);
    }
    if (verdict.failure.code < 0)
        return verdict.head.status ? call_reply_with(call, &verdict) : (*err = verdict.failure).code;

    json_t *list = json_array();
    for (size_t i = 0; i < all.count; i++)
        all.items[i].rank = 0; /* by name */
    choice_sort(&all);
    for (size_t i = 0; i < all.count; i++)
        json_array_append_new(list, describe(all.items[i].node));
    return call_reply_json(call, list);
}
