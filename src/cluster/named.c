/* Calls about a snapshot or a volume, whose name says nothing of its node. */
#include "base/memory.h"
#include "cluster/handlers.h"
#include "cluster/moves.h"
#include "fleet/headers.h"
#include "http/relay.h"

#define DELETE_MS 5000

/*
 * A name stands for one snapshot in all the fleet. Only those that were there before a call are deleted after
 * it, so two that race cannot delete each other. Of what is left, or was on a node that was away, the newest
 * counts.
 */
struct namesakes {
    const char *name;
    struct choice holders;
};

static void namesakes_free(struct namesakes *namesakes)
{
    choice_free(&namesakes->holders);
}

bool is_in_catalog(const struct call *call, const char *name)
{
    _auto_choice_ struct choice home = choice_of_home(call->team), holders = {0};

    home.count = MIN_OF(home.count, (size_t)1);
    gather_holders(&home, holding_query(call->team, "template", name), &holders);
    return holders.count > 0;
}

int may_be_on_node(const char *what, const char *name, const struct node *silent, struct error *err)
{
    return error_set(err, -EHOSTUNREACH,
                     "%s \"%.128s\" was not found, but may be on node %.100s, which does not answer", what,
                     name, silent->name);
}

static struct node *find_namesakes(struct call *call, const char *name, struct choice *ret)
{
    struct error ignored;

    return *name && call_find_team(call, &ignored) == 0 && *call->team
               ? gather_holders(NULL, holding_query(call->team, "snapshot", name), ret)
               : NULL;
}

static void delete_namesakes(struct call *call, struct node *spared)
{
    const struct namesakes *namesakes = call->argument;
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(DELETE_MS);
    _auto_buffer_ struct buffer target = {0};
    struct question question = call_question(call);

    buffer_add_text(&target, "/templates/");
    url_encode(&target, namesakes->name);
    for (size_t i = 0; i < namesakes->holders.count; i++) {
        const struct ranked *holder = &namesakes->holders.items[i];
        _auto_buffer_ struct buffer fields = {0};
        _auto_answer_ struct answer answer = {0};

        buffer_add_cursor(&fields, question.fields);
        http_add_field(&fields, HEADER_COUNTED_BY, spared->name);
        buffer_add_string(&fields, HEADER_MADE_AT);
        buffer_printf_string(&fields, "%.0f", holder->rank);
        if (holder->node != spared)
            node_ask(holder->node,
                     &(struct question){.method = "DELETE",
                                        .target = buffer_text(&target),
                                        .host = question.host,
                                        .fields = buffer_cursor(&fields)},
                     &answer);
    }
}

int route_snapshot_create(struct call *call, struct error *err)
{
    _auto_free_ char *name = call_body_text(call, "name");
    _auto_(namesakes_free) struct namesakes namesakes = {.name = name};
    struct node *silent = find_namesakes(call, name, &namesakes.holders);

    if (silent)
        http_reply_add_header(call->http, HEADER_PARTIAL, silent->name);
    call->before_success = delete_namesakes;
    call->argument = &namesakes;
    return route_to_sandbox(call, err);
}

/* If none has it, the team's own node gets the call. That is not safe while one that might have it is silent.
 */
static int route_to_holder(struct call *call, const char *name, bool must_be_sure, struct error *err)
{
    struct node *silent = NULL;

    if (call_find_team(call, err) < 0)
        return err->code;

    struct node *holder = *call->team ? find_holder(call->team, "volume", name, &silent) : NULL;
    if (holder)
        return call_relay(call, holder, 0, err);
    if (silent && must_be_sure)
        return may_be_on_node("volume", name, silent, err);
    if (silent)
        http_reply_add_header(call->http, HEADER_PARTIAL, silent->name);
    return call_relay_home(call, err);
}

int route_template_delete(struct call *call, struct error *err)
{
    _auto_(namesakes_free) struct namesakes namesakes = {.name = buffer_text(&call->name)};
    struct node *silent = find_namesakes(call, namesakes.name, &namesakes.holders);

    call->before_success = delete_namesakes;
    call->argument = &namesakes;
    if (silent && namesakes.holders.count == 0 && !is_in_catalog(call, namesakes.name))
        return may_be_on_node("template or snapshot", namesakes.name, silent, err);
    if (silent)
        http_reply_add_header(call->http, HEADER_PARTIAL, silent->name);
    return namesakes.holders.count > 0 ? call_relay(call, namesakes.holders.items[0].node, 0, err)
                                       : call_relay_home(call, err);
}

/* A team's volumes gather on one node, so that a sandbox can have several. */
int route_volume_create(struct call *call, struct error *err)
{
    _auto_free_ char *name = call_body_text(call, "name");

    if (call_find_team(call, err) < 0)
        return err->code;

    _auto_choice_ struct choice order = choice_by_hash(call->team);
    if (*call->team && order.count > 0 && !order.items[0].node->answers)
        return error_set(err, -EHOSTUNREACH,
                         "node %.100s, which keeps this team's volumes, does not answer, and the name may be "
                         "taken there: try again when it is back",
                         order.items[0].node->name);
    return route_to_holder(call, name, false, err);
}

int route_to_volume(struct call *call, struct error *err)
{
    return route_to_holder(call, buffer_text(&call->name), true, err);
}

/* The sandbox's node would only say that there is no such snapshot, although the list has it. */
int route_with_snapshot(struct call *call, struct error *err)
{
    _auto_free_ char *in_body = call_body_text(call, "snapshot");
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
