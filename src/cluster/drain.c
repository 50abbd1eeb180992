#include "cluster/drain.h"

#include "base/log.h"
#include "base/memory.h"
#include "cluster/jobs.h"
#include "cluster/link.h"
#include "cluster/moves.h"
#include "cluster/sweep.h"

#define BUSY_MS 100
#define IDLE_MS 500
#define ANSWER_MS 30000
#define LONGEST_WAIT_MS 600000
/* After that many a sandbox is parked, so that it outlives its machine's restart. */
#define FAILURES_BEFORE_PARKING 3
#define PARKING_TRIES 3

/* Of one drain, so that the next begins afresh. */
struct drain {
    struct node *node;
    struct setbacks of_moving, of_parking;
};

static int park(struct kube *unused, const struct errand_of_move *errand, struct error *err)
{
    _auto_free_ char *path = xasprintf("sandboxes/%s/park", errand->id);
    _auto_answer_ struct answer answer = {0};

    node_call(errand->node, "POST", path, json_pack("{ss}", "reason", errand->reason), &answer);
    return (*err = answer.failure).code;
}

static const struct job_kind moving = {"move", move_carry_out, LONGEST_WAIT_MS};
static const struct job_kind parking = {"pause", park, LONGEST_WAIT_MS};

/* Returns whether it has begun. */
static bool try_to_move(struct drain *drain, json_t *sandbox)
{
    const char *id = json_get_text(sandbox, "id");
    bool must_wait = setback_is_fresh(&drain->of_moving, id);
    struct error err;
    _auto_choice_ struct choice targets =
        move_targets(drain->node, json_get_text(sandbox, "isolation"),
                     json_is_true(json_object_get(sandbox, "has_memory")), &err);

    /* A node that has come since need not wait for the next try. */
    if (targets.count > 0 &&
        (!must_wait || json_object_get(json_object_get(drain->of_moving.by_id, id), "had_no_target"))) {
        move_job_start(&moving, &drain->of_moving, drain->node, sandbox);
        return true;
    }
    if (!must_wait) {
        setback_note(&drain->of_moving, &moving, id, &err);
        json_object_set_new(json_object_get(drain->of_moving.by_id, id), "had_no_target", json_true());
    }
    return false;
}

/* One that its user has resumed since is left to run. */
static bool needs_parking(const struct drain *drain, const json_t *sandbox)
{
    return json_is_true(json_object_get(sandbox, "has_processes")) &&
           json_get_integer(sandbox, "parked_at_ms") < drain->node->draining_since_ms &&
           setback_count(&drain->of_parking, json_get_text(sandbox, "id")) < PARKING_TRIES;
}

/* Returns why it stays, or NULL while there is something to wait for. */
static const char *send_away(struct drain *drain, json_t *sandbox)
{
    const char *id = json_get_text(sandbox, "id"),
               *obstacle = json_string_value(json_object_get(sandbox, "obstacle"));
    /* The sweep discards it. */
    bool was_left_behind = json_object_get(moves_all(), id) && move_owner(id) != drain->node;

    if (move_job_is_running(id) || !move_is_at_rest(id) || was_left_behind)
        return NULL;
    if (!obstacle &&
        (try_to_move(drain, sandbox) || setback_count(&drain->of_moving, id) < FAILURES_BEFORE_PARKING))
        return NULL;

    const char *reason = obstacle ?: json_get_text(json_object_get(drain->of_moving.by_id, id), "reason");
    if (!needs_parking(drain, sandbox))
        return reason;
    json_object_set_new(sandbox, "reason", json_string(reason));
    if (!setback_is_fresh(&drain->of_parking, id))
        move_job_start(&parking, &drain->of_parking, drain->node, sandbox);
    return NULL;
}

static void drain_once(struct drain *drain)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(ANSWER_MS);
    _auto_answer_ struct answer answer = {0};
    struct node *node = drain->node;
    json_t *sandbox;
    size_t i;

    if (node_call(node, "GET", "sandboxes", NULL, &answer) < 0 || !node->draining_since_ms)
        return;
    json_decref(node->staying);
    node->staying = json_array();
    json_array_foreach (answer.json, i, sandbox) {
        const char *reason = send_away(drain, sandbox);

        if (reason)
            json_array_append_new(
                node->staying, json_pack("{sO ss}", "id", json_object_get(sandbox, "id"), "reason", reason));
    }
    node->is_drained = json_array_size(node->staying) == json_array_size(answer.json);
}

static void keep_draining(void *argument)
{
    struct node *node = argument;
    struct drain drain = {.node = node};

    for (int64_t since_ms = node->draining_since_ms; node->draining_since_ms == since_ms && node->port;) {
        drain_once(&drain);
        fiber_sleep(node->moving > 0 ? BUSY_MS : IDLE_MS);
    }
    /* Its jobs point to its setbacks. */
    while (node->moving > 0)
        fiber_sleep(BUSY_MS);
    json_decref(drain.of_moving.by_id);
    json_decref(drain.of_parking.by_id);
    json_decref(take_pointer(&node->staying));
    node->is_swept = node->is_drained = false;
}

static void unpark(void *argument)
{
    struct node *node = argument;
    _auto_answer_ struct answer answer = {0};

    if (node_call(node, "POST", "unpark", NULL, &answer) < 0)
        log_warn("cannot resume the parked sandboxes: %s", answer.failure.message);
    /* Until its status has caught up. */
    fiber_sleep(2 * IDLE_MS);
    node->is_swept = false;
}

static void keep_looking_for_cordons(void *unused)
{
    while (fiber_sleep(BUSY_MS) == 0) {
        if (!members_are_known() || !moves_are_known())
            continue;
        list_for_each (struct node, node, &nodes, link) {
            if (node->is_swept || !node->answers ||
                (!node->draining_since_ms && json_get_integer(node->status, "parked") == 0))
                continue;
            node->is_swept = true;
            fiber_spawn(node->draining_since_ms ? keep_draining : unpark, node);
        }
    }
}

void drains_start(struct kube *kube)
{
    move_jobs_open(kube);
    sweeps_start(kube);
    fiber_spawn(keep_looking_for_cordons, NULL);
}
