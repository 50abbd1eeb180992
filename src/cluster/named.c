/* Calls about a snapshot or a volume, whose name says nothing of its node. */
#include "base/memory.h"
#include "cluster/handlers.h"
#include "cluster/moves.h"
#include "fleet/headers.h"

#define DELETE_MS 5000

/* To free(). */
static char *text_in_body(const struct call *call, const char *field)
{
    _auto_json_ json_t *body = NULL;
    struct error ignored;

    json_parse(buffer_cursor(&call->body), &body, &ignored);
    return xstrdup(json_get_text(body, field));
}

/* A name stands for one snapshot in all the fleet. A node that is away keeps its own, which then yields to
 * any newer one. */
static void delete_namesakes(struct call *call, struct node *spared)
{
    _auto_free_ char *name =
        call->name.size > 0 ? xstrdup(buffer_text(&call->name)) : text_in_body(call, "name");
    _auto_choice_ struct choice holders = {0}, others = {0};
    _auto_gathering_ struct gathering gathering = {0};
    _auto_buffer_ struct buffer target = {0};
    struct question question = call_question(call);
    struct error ignored;

    if (!*name || call_find_team(call, &ignored) < 0)
        return;

    struct node *silent = gather_holders(
        NULL, json_pack("{ss ss so}", "team", call->team, "kind", "snapshot", "name", json_text(name)),
        &holders);
    for (size_t i = 0; i < holders.count; i++)
        if (holders.items[i].node != spared)
            choice_add(&others, holders.items[i].node, 0);
    buffer_add_text(&target, "/templates/");
    url_encode(&target, name);
    question.method = "DELETE";
    question.target = buffer_text(&target);
    question.body = (struct cursor){0};
    gather(&others, &question, DELETE_MS, &gathering);
    if (silent && call->name.size == 0)
        http_reply_add_header(call->http, HEADER_PARTIAL, silent->name);
}

int route_snapshot_create(struct call *call, struct error *err)
{
    call->before_success = delete_namesakes;
    return route_to_sandbox(call, err);
}

/* If none has it, the team's own node gets the call. That is not safe while one that might have it is silent.
 */
static int route_to_holder(struct call *call, const char *kind, const char *name, bool must_be_sure,
                           struct error *err)
{
    struct node *silent = NULL;

    if (call_find_team(call, err) < 0)
        return err->code;

    struct node *holder = *call->team ? find_holder(call->team, kind, name, &silent) : NULL;
    if (holder)
        return call_relay(call, holder, 0, err);
    if (silent && must_be_sure)
        return error_set(err, -EHOSTUNREACH,
                         "%s \"%.128s\" was not found, but may be on node %.100s, which does not answer",
                         kind, name, silent->name);
    if (silent)
        http_reply_add_header(call->http, HEADER_PARTIAL, silent->name);
    return call_relay_home(call, err);
}

int route_template_delete(struct call *call, struct error *err)
{
    call->before_success = delete_namesakes;
    return route_to_holder(call, "snapshot", buffer_text(&call->name), false, err);
}

/* A team's volumes gather on one node, so that a sandbox can have several. */
int route_volume_create(struct call *call, struct error *err)
{
    _auto_free_ char *name = text_in_body(call, "name");

    return route_to_holder(call, "volume", name, false, err);
}

int route_to_volume(struct call *call, struct error *err)
{
    return route_to_holder(call, "volume", buffer_text(&call->name), true, err);
}

/* The sandbox's node would only say that there is no such snapshot, although the list has it. */
int route_with_snapshot(struct call *call, struct error *err)
{
    _auto_free_ char *in_body = text_in_body(call, "snapshot");
    const char *name = query_get(&call->query, "snapshot") ?: in_body, *id = buffer_text(&call->id);
    _auto_answer_ struct answer sight = {0};
    struct node *silent;

    if (*name && call_find_team(call, err) < 0)
        return err->code;

    struct node *holder = *name && *call->team ? find_holder(call->team, "snapshot", name, &silent) : NULL;
    if (!holder || holder == move_owner(id))
        return route_to_sandbox(call, err);

    /* Also shows that the caller may see the sandbox. */
    _auto_buffer_ struct buffer target = {0};
    struct question question = call_question(call);
    buffer_add_text(&target, "/sandboxes/");
    url_encode(&target, id);
    question.method = "GET";
    question.target = buffer_text(&target);
    question.body = (struct cursor){0};
    if (!move_owner(id) || node_ask(move_owner(id), &question, &sight) < 0)
        return route_to_sandbox(call, err);
    return error_set(err, -ESTALE,
                     "snapshot \"%.100s\" is on node %.64s, and sandbox \"%.40s\" on node %.64s: create a "
                     "sandbox from the snapshot instead",
                     name, holder->name, id, sight.node->name);
}
