#include "cluster/mover.h"

#include "base/cpu.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cluster/link.h"
#include "cluster/move_object.h"
#include "cluster/moves.h"
#include "http/url.h"

#define NODES_TRIED_MAX 4

/* `body` and `ret` may be NULL, and so may the node. */
static int order(struct node *node, const char *path, json_t *body, json_t **ret, struct error *err)
{
    _auto_answer_ struct answer answer = {0};

    if (!node) {
        json_decref(body);
        return error_set(err, -EHOSTUNREACH, "its node is not in the fleet");
    }
    if (node_call(node, "POST", path, body, &answer) < 0) {
        *err = answer.failure;
        return err->code = answer.head.status == 409 ? -ESTALE : err->code;
    }
    if (ret)
        *ret = json_incref(answer.json);
    return 0;
}

static int order_copy(struct node *node, const char *id, const char *verb, const char *ticket, json_t **ret,
                      struct error *err)
{
    _auto_free_ char *path = xasprintf("sandboxes/%s/%s", id, verb);

    return order(node, path, ticket ? json_pack("{ss}", "ticket", ticket) : NULL, ret, err);
}

struct choice move_targets(const struct node *from, const char *isolation, bool has_memory, struct error *err)
{
    struct choice targets = {0};

    error_write(err, -EUSERS, "no other node with the tier %s has room",
                *isolation ? isolation : "that it needs");
    list_for_each (struct node, node, &nodes, link) {
        struct error misfit;

        if (node == from || !node_has_room(node) || !node_has_tier(node, isolation))
            continue;
        if (from && has_memory &&
            cpu_check_fit(json_get_text(from->holdings, "cpu"), json_get_text(node->holdings, "cpu"),
                          &misfit) < 0)
            error_write(err, misfit.code, "node %.100s cannot take its memory: %.300s", node->name,
                        misfit.message);
        else
            choice_add(&targets, node, node_room(node));
    }
    choice_sort(&targets);
    return targets;
}

/* Any node can do that. */
static int delete_parcel(const struct move *move, struct error *err)
{
    _auto_choice_ struct choice any = choice_of_home(move->id);

    if (!*move_field(move, "parcel"))
        return 0;
    return order(any.count > 0 ? any.items[0].node : NULL, "parcels/delete",
                 json_pack("{ss}", "parcel", move_field(move, "parcel")), NULL, err);
}

static void warn_of_parcel(const struct move *move)
{
    log_warn("the parcel %s of sandbox %s stays in the registry: delete it there", move_field(move, "parcel"),
             move->id);
}

/* While the sandbox still runs, since a template can take minutes. */
static int prepare_target(struct move *move, const struct errand_of_move *errand, struct error *err)
{
    _auto_json_ json_t *notice = NULL;
    struct error other;

    if (order_copy(errand->node, move->id, "notice", NULL, &notice, err) < 0)
        return err->code;

    _auto_choice_ struct choice targets =
        move_targets(errand->node, errand->isolation, errand->has_memory, &other);
    for (size_t i = 0; i < MIN_OF(targets.count, (size_t)NODES_TRIED_MAX) && !move->prepared; i++) {
        targets.items[i].node->placed++;
        if (order(targets.items[i].node, "notices", json_incref(notice), NULL, &other) == 0)
            move->prepared = targets.items[i].node;
    }
    return move->prepared ? 0 : error_set(err, -EREMOTEIO, "%s", other.message);
}

/*
 * Shipped must replace a Move that was there before the departure. To find none, before and after, would not
 * show that the sandbox has not moved and come back meanwhile.
 */
static int ship(struct move *move, const struct errand_of_move *errand, struct error *err)
{
    const bool is_first = !move->revision;
    _auto_json_ json_t *parcel = NULL;
    struct error other;

    if (is_first &&
        move_swap(move, json_pack("{ss ss}", "phase", "Settled", "node", errand->node->name), err) < 0)
        return err->code;
    if (order_copy(errand->node, move->id, "depart", NULL, &parcel, err) < 0) {
        if (is_first && err->code == -ENOENT)
            move_forget(move->kube, move->id, move->revision, &other);
        return err->code;
    }
    if (delete_parcel(move, &other) < 0)
        warn_of_parcel(move);
    return move_swap(move,
                     json_pack("{ss ss ss ss ss ss ss ss}", "phase", "Shipped", "from", errand->node->name,
                               "fromTicket", json_get_text(parcel, "ticket"), "parcel",
                               json_get_text(parcel, "parcel"), "isolation", errand->isolation, "node", "",
                               "ticket", "", "reason", ""),
                     err);
}

/* Returns 1 if the node has not taken it. */
static int offer(struct move *move, struct node *node, struct error *err)
{
    _auto_json_ json_t *arrival = NULL;
    bool is_claimed = phase_is(move->spec, "Claimed") && text_equal(move_field(move, "node"), node->name);

    if (!is_claimed && move_swap(move, json_pack("{ss ss}", "phase", "Claimed", "node", node->name), err) < 0)
        return err->code;
    node->placed++;
    if (order(node, "arrivals", json_pack("{ss ss}", "id", move->id, "parcel", move_field(move, "parcel")),
              &arrival, err) < 0)
        return 1;
    return move_swap(
        move, json_pack("{ss ss}", "phase", "Landed", "ticket", json_get_text(arrival, "ticket")), err);
}

/* A node checks the CPU itself, against what the sandbox really needs. Those that fit for sure come first. */
static struct choice order_targets(const struct move *move, const struct node *from, struct error *err)
{
    _auto_choice_ struct choice fitting = move_targets(from, move_field(move, "isolation"), true, err),
                                all = move_targets(from, move_field(move, "isolation"), false, err);
    struct node *claimed = phase_is(move->spec, "Claimed") ? node_by_name(move_field(move, "node")) : NULL;
    struct choice targets = {0};

    if (claimed && node_is_open(claimed))
        choice_add(&targets, claimed, 0);
    if (move->prepared && node_has_room(move->prepared))
        choice_add(&targets, move->prepared, 0);
    for (size_t i = 0; i < fitting.count + all.count && targets.count < NODES_TRIED_MAX; i++)
        choice_add(&targets, i < fitting.count ? fitting.items[i].node : all.items[i - fitting.count].node,
                   0);
    return targets;
}

static int land(struct move *move, struct error *err)
{
    struct node *from = node_by_name(move_field(move, "from"));
    bool is_called_off = from && from->answers && !from->draining_since_ms && phase_is(move->spec, "Shipped");
    _auto_choice_ struct choice targets = order_targets(move, from, err);
    int r = 1;

    for (size_t i = 0; !is_called_off && r == 1 && i < targets.count; i++)
        r = offer(move, targets.items[i].node, err);
    if (r <= 0)
        return r;
    /* Its parcel is then all that is left of it, so it waits for a node. */
    if (!from || !from->answers)
        return err->code = -EHOSTUNREACH;
    return move_swap(move,
                     json_pack("{ss ss ss so}", "phase", "Landed", "node", from->name, "ticket",
                               move_field(move, "fromTicket"), "reason",
                               json_text(is_called_off ? "" : err->message)),
                     err);
}

/* From Kubernetes itself, since this gateway's list may lack a new node. */
static int check_node_has_left(const struct move *move, const char *name, struct error *err)
{
    _auto_buffer_ struct buffer path = {0};
    _auto_json_ json_t *list = NULL;

    buffer_add_text(&path, "/api/v1/nodes?fieldSelector=metadata.name%3D");
    url_encode(&path, name);
    if (kube_call(move->kube, "GET", buffer_text(&path), NULL, &list, err) < 0)
        return err->code;
    return json_array_size(json_object_get(list, "items")) == 0
               ? 0
               : error_set(err, -EHOSTUNREACH, "node %.100s is not known to this gateway yet", name);
}

/*
 * If the copy is gone or has another ticket, this has been done before. One whose node has left the fleet may
 * have run there, so the sandbox ends with that node.
 */
static int lift_fence(const struct move *move, struct node *node, struct error *err)
{
    if (!node)
        return check_node_has_left(move, move_field(move, "node"), err);

    int r = order_copy(node, move->id, "settle", move_field(move, "ticket"), NULL, err);
    return r == -ENOENT || r == -ESTALE ? 0 : r;
}

static json_t *left_on_with(const struct move *move, const char *name)
{
    json_t *names = json_pack("[s]", name), *other;
    size_t i;

    json_array_foreach (json_object_get(move->spec, "leftOn"), i, other)
        if (!json_equal(other, json_array_get(names, 0)))
            json_array_append(names, other);
    return names;
}

/* The copy and the parcel that this cannot remove are swept up later. */
static int settle(struct move *move, struct error *err)
{
    struct node *node = node_by_name(move_field(move, "node")),
                *from = node_by_name(move_field(move, "from"));
    const bool has_moved = !text_equal(move_field(move, "node"), move_field(move, "from"));
    struct error other;

    if (lift_fence(move, node, err) < 0)
        return err->code;

    json_t *changes = json_pack("{ss}", "phase", "Settled");
    if (has_moved &&
        (!from || !from->answers ||
         order_copy(from, move->id, "discard", move_field(move, "fromTicket"), NULL, &other) < 0))
        json_object_set_new(changes, "leftOn", left_on_with(move, move_field(move, "from")));
    if (delete_parcel(move, &other) == 0)
        json_object_set_new(changes, "parcel", json_string(""));
    if (move_swap(move, changes, err) < 0)
        return err->code;
    if (has_moved)
        log_info("sandbox %s has moved from %s to %s", move->id, move_field(move, "from"),
                 move_field(move, "node"));
    return *move_field(move, "reason") ? error_set(err, -EREMOTEIO, "%s", move_field(move, "reason")) : 0;
}

/* With no move going on: what to do about the errand's node. */
static int begin(struct move *move, const struct errand_of_move *errand, struct error *err)
{
    bool is_owner = !move->revision || text_equal(move_field(move, "node"), errand->node->name);

    if (errand->ticket && move->revision && is_owner &&
        text_equal(move_field(move, "ticket"), errand->ticket))
        return order_copy(errand->node, move->id, "settle", errand->ticket, NULL, err);
    if (errand->ticket && !(errand->is_departing && is_owner))
        return order_copy(errand->node, move->id, "discard", errand->ticket, NULL, err);
    if (is_owner && !errand->ticket && prepare_target(move, errand, err) < 0)
        return err->code;
    return is_owner && (errand->ticket || errand->node->draining_since_ms) ? ship(move, errand, err) : 0;
}

int move_carry_out(struct kube *kube, const struct errand_of_move *errand, struct error *err)
{
    _auto_(move_free) struct move move = {.kube = kube, .id = errand->id};

    if (move_read(&move, err) < 0)
        return err->code;

    bool is_at_rest = !move.revision || phase_is(move.spec, "Settled");
    /* Whoever has begun it gets its time first. */
    if (errand->node && !is_at_rest)
        return error_set(err, -EEXIST, "it is on its way");
    if ((errand->node && begin(&move, errand, err) < 0) ||
        ((phase_is(move.spec, "Shipped") || phase_is(move.spec, "Claimed")) && land(&move, err) < 0))
        return err->code;
    return phase_is(move.spec, "Landed") ? settle(&move, err) : 0;
}

static int drop_parcel(struct kube *kube, const char *id, bool deletes, struct error *err)
{
    _auto_(move_free) struct move move = {.kube = kube, .id = id};

    if (move_read(&move, err) < 0)
        return err->code;
    if (!phase_is(move.spec, "Settled") || !*move_field(&move, "parcel"))
        return 0;
    if (!deletes)
        warn_of_parcel(&move);
    else if (delete_parcel(&move, err) < 0)
        return err->code;
    return move_swap(&move, json_pack("{ss}", "parcel", ""), err);
}

int move_delete_parcel(struct kube *kube, const struct errand_of_move *errand, struct error *err)
{
    return drop_parcel(kube, errand->id, true, err);
}

int move_abandon_parcel(struct kube *kube, const struct errand_of_move *errand, struct error *err)
{
    return drop_parcel(kube, errand->id, false, err);
}
