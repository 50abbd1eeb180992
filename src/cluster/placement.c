/*
 * Chooses the node of a create. A create that is repeated must find its first, through any gateway. So its
 * Idempotency-Key decides which few nodes may get it, and those are asked whether they have.
 */
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "cluster/handlers.h"

#include <ctype.h>

#define CANDIDATES 4
#define CANDIDATES_WITH_TEMPLATE 2
/* One that has the template is preferred until it has only this part of another's room. */
#define TEMPLATE_BONUS 4
#define RECEIPT_MS 5000

struct wish {
    json_t *body;
    const char *tier;            /* or "" */
    struct buffer template_name; /* as nodes list what they have */
};

static void wish_free(struct wish *wish)
{
    json_decref(wish->body);
    buffer_free(&wish->template_name);
}

static void name_template(const struct call *call, struct wish *wish)
{
    const char *given = json_get_text(wish->body, "templateID"),
               *name = strchr(given, '/') ? strchr(given, '/') + 1 : given;
    bool is_base = strncasecmp(name, "base", 4) == 0 && (!name[4] || name[4] == ':');

    if (is_base || name == given)
        buffer_printf(&wish->template_name, "%s/", is_base ? "default" : call->team);
    buffer_printf(&wish->template_name, "%.200s%s", is_base ? name : given,
                  strchr(name, ':') ? "" : ":default");
    for (size_t i = 0; i < wish->template_name.size; i++)
        wish->template_name.data[i] = (uint8_t)tolower(wish->template_name.data[i]);
}

static bool has_template(const struct node *node, const struct wish *wish)
{
    return json_object_get(json_object_get(node->holdings, "cached"), buffer_text(&wish->template_name));
}

static bool is_known_template(const struct wish *wish)
{
    list_for_each (struct node, node, &nodes, link)
        if (has_template(node, wish))
            return true;
    return text_equal(buffer_text(&wish->template_name), "default/base:default");
}

/* A snapshot or a volume ties it to its node. *ret stays NULL otherwise. */
static int find_anchor(const struct call *call, const struct wish *wish, struct node **ret, struct error *err)
{
    const json_t *mounts = json_object_get(wish->body, "volumeMounts");
    const char *anchor = NULL;

    for (size_t i = is_known_template(wish) || !*json_get_text(wish->body, "templateID");
         i <= MIN_OF(json_array_size(mounts), (size_t)16); i++) {
        const json_t *mount = i > 0 ? json_array_get(mounts, i - 1) : NULL;
        const char *name = !mount ? json_get_text(wish->body, "templateID")
                                  : json_get_text(mount, json_object_get(mount, "name") ? "name" : "id");
        struct node *silent, *holder = find_holder(call->team, mount ? "volume" : "snapshot", name, &silent);

        if (!holder && silent && (mount || !is_in_catalog(call, name)))
            return may_be_on_node(mount ? "volume" : "template or snapshot", name, silent, err);
        if (!holder)
            continue;
        if (*ret && *ret != holder)
            return error_set(err, -ESTALE,
                             "\"%.100s\" is on node %.64s and the volume \"%.100s\" on node %.64s, so no "
                             "sandbox can have both",
                             anchor, (*ret)->name, name, holder->name);
        *ret = holder;
        anchor = name;
    }
    return 0;
}

/* Those that are passed over are asked too, since they may have been candidates a moment ago. */
static void find_candidates(const struct wish *wish, const char *key, struct choice *ret_candidates,
                            struct choice *ret_asked)
{
    _auto_choice_ struct choice all = choice_by_hash(key);
    size_t found = 0, found_with_template = 0;

    for (size_t i = 0; i < all.count; i++) {
        struct node *node = all.items[i].node;
        bool has_it = has_template(node, wish);

        if (!node_has_tier(node, wish->tier) ||
            (found >= CANDIDATES && (!has_it || found_with_template >= CANDIDATES_WITH_TEMPLATE)))
            continue;
        if (node->answers)
            choice_add(ret_asked, node, 0);
        if (node_is_open(node))
            choice_add(ret_candidates, node, node_room(node) * (has_it ? TEMPLATE_BONUS : 1));
        found += node_has_room(node);
        found_with_template += node_has_room(node) && has_it;
    }
    choice_sort(ret_candidates);
}

struct inquiry {
    const char *team, *key;
    const struct node *arbiter;
    const struct choice *candidates;
};

/* Another gateway may have the same create at this moment, and rank the nodes otherwise. So one node is also
 * told our order, and answers with the first that it was told. */
static void ask_for_receipt(struct node *node, const void *argument, struct answer *ret)
{
    const struct inquiry *inquiry = argument;
    json_t *query = holding_query(inquiry->team, "receipt", inquiry->key);

    if (node == inquiry->arbiter && inquiry->candidates->count > 0) {
        json_t *order = json_array();

        for (size_t i = 0; i < inquiry->candidates->count; i++)
            json_array_append_new(order, json_string(inquiry->candidates->items[i].node->name));
        json_object_set_new(query, "order", order);
    }
    node_call(node, "POST", "holds", query, ret);
}

static void follow_order(const json_t *order, struct choice *candidates)
{
    _auto_choice_ struct choice own = *candidates;

    *candidates = (struct choice){0};
    for (size_t i = 0; i < json_array_size(order); i++) {
        struct node *node = node_by_name(json_string_value(json_array_get(order, i)) ?: "");

        if (node && node_is_open(node))
            choice_add(candidates, node, 0);
    }
    for (size_t i = 0; i < own.count; i++)
        choice_add(candidates, own.items[i].node, 0);
}

/* Returns the node that has had this key. If none has, the candidates get the order that all gateways use. */
static struct node *find_receipt(const struct call *call, const char *key, const struct choice *asked,
                                 struct choice *candidates)
{
    _auto_gathering_ struct gathering gathering = {0};

    if (asked->count == 0)
        return NULL;
    gather_with(asked, ask_for_receipt, &(struct inquiry){call->team, key, asked->items[0].node, candidates},
                RECEIPT_MS, &gathering);
    for_each_answer (answer, &gathering)
        if (json_is_true(json_object_get(answer->json, "holds")))
            return answer->node;
    follow_order(json_object_get(gathering.answers[0].json, "order"), candidates);
    return NULL;
}

static int refuse(struct call *call, const struct wish *wish, struct error *err)
{
    bool some_has_tier = false, some_answers = false;

    list_for_each (struct node, node, &nodes, link) {
        some_has_tier |= node_has_tier(node, wish->tier);
        some_answers |= node->answers;
    }
    /* Any node can say why the tier is not to be had. */
    if (some_answers && !some_has_tier)
        return call_relay_home(call, err);
    return error_set(err, -EHOSTUNREACH, "no node%s%.20s takes sandboxes now: \"hutch node ls\" shows why",
                     *wish->tier ? " with the tier " : "", wish->tier);
}

static int place(struct call *call, const struct wish *wish, struct error *err)
{
    const char *key = http_header(&call->http->request, "Idempotency-Key");
    _auto_choice_ struct choice candidates = {0}, asked = {0};
    char own_key[17];

    random_hex(own_key, sizeof own_key);
    find_candidates(wish, key ?: own_key, &candidates, &asked);

    struct node *earlier = key ? find_receipt(call, key, &asked, &candidates) : NULL;
    if (earlier)
        return call_relay(call, earlier, 0, err);
    if (candidates.count == 0)
        return refuse(call, wish, err);
    candidates.items[0].node->placed++;
    /* What a broken try may have made is known to nobody, and ends with its timeout. */
    return call_relay_to_first(call, &candidates, SETBACK_AWAY | SETBACK_NO_ROOM | SETBACK_BROKEN, err);
}

int place_create(struct call *call, struct error *err)
{
    _auto_(wish_free) struct wish wish = {0};
    struct node *anchor = NULL;
    struct error ignored;

    if (call_find_team(call, err) < 0)
        return err->code;
    if (!*call->team || json_parse(buffer_cursor(&call->body), &wish.body, &ignored) < 0)
        return call_relay_home(call, err);
    wish.tier = json_get_text(json_object_get(wish.body, "metadata"), "hutch.isolation");
    wish.tier = strcasecmp(wish.tier, "auto") == 0 ? "" : wish.tier;
    name_template(call, &wish);
    return find_anchor(call, &wish, &anchor, err)
               ?: anchor ? call_relay(call, anchor, 0, err)
                         : place(call, &wish, err);
}
