#include "cluster/sweep.h"

#include "cluster/jobs.h"
#include "cluster/move_object.h"
#include "cluster/moves.h"

#define STALLED_AFTER_MS 3000
#define LONGEST_WAIT_MS 30000
#define FORGOTTEN_AT_ONCE_MAX 200
/* About an hour. Some registries never allow it. */
#define PARCEL_DELETIONS_TRIED 15
#define LONGEST_WAIT_FOR_REGISTRY_MS 600000

static const struct job_kind finishing = {"finish the move of", move_carry_out, LONGEST_WAIT_MS};
static const struct job_kind deleting = {"delete the parcel of", move_delete_parcel,
                                         LONGEST_WAIT_FOR_REGISTRY_MS};
static const struct job_kind abandoning = {"give up the parcel of", move_abandon_parcel, LONGEST_WAIT_MS};
static struct setbacks of_moves, of_parcels;

/* A copy that two rounds have seen belongs to no move that is going well. Adds the ids to `fenced`. */
static void sweep_fences(json_t *fenced)
{
    static json_t *tickets_before;
    json_t *tickets = json_object(), *copy;
    size_t i;

    list_for_each (struct node, node, &nodes, link) {
        json_array_foreach (node->answers ? json_object_get(node->status, "fenced") : NULL, i, copy) {
            const char *id = json_get_text(copy, "id");

            json_object_set_new(fenced, id, json_true());
            json_object_set_new(tickets, json_get_text(copy, "ticket"), json_true());
            if (json_object_get(tickets_before, json_get_text(copy, "ticket")) &&
                !setback_is_fresh(&of_moves, id) && move_is_at_rest(id))
                move_job_start(&finishing, &of_moves, node, copy);
        }
    }
    json_decref(tickets_before);
    tickets_before = tickets;
}

static bool has_reported_since(const struct node *node, const json_t *spec)
{
    return node->answers && node->asked_at_ms > json_get_integer(spec, "seen_at_ms");
}

/* One that is back where it was made is found by its mark. */
static bool is_spent(const char *id, const json_t *spec)
{
    const struct node *node = node_by_name(json_get_text(spec, "node"));
    json_t *name;
    size_t i;

    /* Without its Move, a copy that was left behind would pass for the sandbox. */
    json_array_foreach (json_object_get(spec, "leftOn"), i, name) {
        const struct node *other = node_by_name(json_string_value(name) ?: "");

        if (other && !has_reported_since(other, spec))
            return false;
    }
    /* A departure may be building on it. */
    return !node || (has_reported_since(node, spec) && (!node->draining_since_ms || node->is_drained) &&
                     !json_object_get(json_object_get(node->holdings, "newcomers"), id));
}

static void take_up(const struct job_kind *kind, struct setbacks *setbacks, const char *id)
{
    _auto_json_ json_t *terms = json_pack("{ss}", "id", id);

    if (!setback_is_fresh(setbacks, id))
        move_job_start(kind, setbacks, NULL, terms);
}

static void sweep_moves(struct kube *kube, const json_t *fenced)
{
    _auto_json_ json_t *spent = json_object();
    struct error ignored;
    const char *id;
    json_t *spec;

    json_object_foreach (moves_all(), id, spec) {
        if (clock_monotonic_ms() - json_get_integer(spec, "seen_at_ms") < STALLED_AFTER_MS)
            continue;
        if (!phase_is(spec, "Settled"))
            take_up(&finishing, &of_moves, id);
        else if (*json_get_text(spec, "parcel"))
            take_up(setback_count(&of_parcels, id) < PARCEL_DELETIONS_TRIED ? &deleting : &abandoning,
                    &of_parcels, id);
        else if (json_object_size(spent) < FORGOTTEN_AT_ONCE_MAX && !json_object_get(fenced, id) &&
                 is_spent(id, spec))
            json_object_set(spent, id, spec);
    }
    json_object_foreach (spent, id, spec)
        if (move_forget(kube, id, json_get_integer(spec, "revision"), &ignored) == -EINPROGRESS)
            return;
}

/* Those of moves that another gateway has ended. */
static void drop_old_setbacks(struct setbacks *setbacks, const json_t *fenced)
{
    const char *id;
    json_t *setback;
    void *next;

    json_object_foreach_safe (setbacks->by_id, next, id, setback)
        if (!json_object_get(moves_all(), id) && !json_object_get(fenced, id))
            json_object_del(setbacks->by_id, id);
}

static void keep_sweeping(void *kube)
{
    /* Many take long to look through. */
    while (fiber_sleep(STALLED_AFTER_MS / 2 + (int64_t)json_object_size(moves_all()) / 20) == 0) {
        _auto_json_ json_t *fenced = json_object();

        if (!members_are_known() || !moves_are_known())
            continue;
        sweep_fences(fenced);
        sweep_moves(kube, fenced);
        drop_old_setbacks(&of_moves, fenced);
        drop_old_setbacks(&of_parcels, fenced);
    }
}

void sweeps_start(struct kube *kube)
{
    fiber_spawn(keep_sweeping, kube);
}
