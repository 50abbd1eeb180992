#include "cluster/moves.h"

#include "base/memory.h"
#include "base/text.h"
#include "cluster/link.h"
#include "fleet/headers.h"
#include "kube/watch.h"
#include "wire/warden.h"

struct waiters moves_changed = WAITERS_INIT(moves_changed);
static struct kube_watch watch;
static json_t *moves;

static void keep(json_t *move)
{
    json_t *spec = json_copy(json_object_get(move, "spec"));

    /* A fleet may have a million of these. */
    if (phase_is(spec, "Settled") && !*json_get_text(spec, "parcel")) {
        json_t *brief = json_pack("{ss ss sO*}", "phase", "Settled", "node", json_get_text(spec, "node"),
                                  "leftOn", json_object_get(spec, "leftOn"));

        json_decref(spec);
        spec = brief;
    }
    json_object_update_new(spec, json_pack("{sI sI}", "revision", (json_int_t)kube_version(move),
                                           "seen_at_ms", (json_int_t)clock_monotonic_ms()));
    json_object_set_new(moves, kube_name(move), spec);
    waiters_wake(&moves_changed);
}

static int64_t revision_of(const json_t *move)
{
    return json_get_integer(json_object_get(moves, kube_name(move)), "revision");
}

void move_note(json_t *move)
{
    if (kube_version(move) > MAX_OF(revision_of(move), watch.revision))
        keep(move);
}

static void on_change(struct kube_watch *unused, json_t *move, bool is_deleted)
{
    if (is_deleted)
        json_object_del(moves, kube_name(move));
    else if (watch.must_list ? kube_version(move) != revision_of(move)
                             : kube_version(move) > revision_of(move))
        keep(move);
}

static void on_list(struct kube_watch *unused, json_t *names, int64_t revision)
{
    const char *id;
    json_t *spec;
    void *next;

    json_object_foreach_safe (moves, next, id, spec)
        if (!json_object_get(names, id))
            json_object_del(moves, id);
}

void moves_watch(struct kube *kube)
{
    moves = json_object();
    watch = (struct kube_watch){
        .kube = kube, .path = kube_own_path(kube, "moves", ""), .changed = on_change, .listed = on_list};
    kube_watch_start(&watch);
}

bool moves_are_known(void)
{
    return watch.has_listed;
}

json_t *moves_all(void)
{
    return moves;
}

bool phase_is(const json_t *spec, const char *phase)
{
    return text_equal(json_get_text(spec, "phase"), phase);
}

bool move_is_under_way(const char *id)
{
    const json_t *spec = json_object_get(moves, id);

    return phase_is(spec, "Shipped") || phase_is(spec, "Claimed");
}

bool move_is_at_rest(const char *id)
{
    const json_t *spec = json_object_get(moves, id);

    return !spec || phase_is(spec, "Settled");
}

struct node *move_owner(const char *id)
{
    const json_t *spec = json_object_get(moves, id);

    return spec ? node_by_name(json_get_text(spec, move_is_under_way(id) ? "from" : "node"))
                : node_by_mark(id);
}

bool move_has_fenced(const char *id)
{
    struct node *node = move_owner(id);

    if (move_is_at_rest(id) && node && node->draining_since_ms && node->answers &&
        id_is_valid(id, SANDBOX_ID_SIZE)) {
        _auto_free_ char *path = xasprintf("sandboxes/%s/presence", id);
        _auto_answer_ struct answer answer = {0};

        node_call(node, "GET", path, NULL, &answer);
        if (answer.head.status && http_header(&answer.head, HEADER_MOVING))
            return true;
    }
    return !move_is_at_rest(id);
}
