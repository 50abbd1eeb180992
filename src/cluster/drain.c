#include "cluster/drain.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cluster/link.h"
#include "cluster/mover.h"
#include "cluster/moves.h"

#define EVERY_MS 500
#define STALLED_AFTER_MS 3000
#define MOVES_OF_A_NODE_MAX 4
#define JOBS_MAX 256
/* After that many a sandbox is paused, so that it outlives its node's restart. */
#define FAILURES_BEFORE_PARKING 3
#define PAUSE_MOST_MS 600000
#define FORGOTTEN_AT_ONCE_MAX 200

struct job {
    struct errand_of_move errand;
    json_t *terms; /* it holds the errand's texts */
    bool parks;
};

static struct kube *kube;
static json_t *busy;     /* the ids that have a job */
static json_t *setbacks; /* by id: {count, reason, retry_at_ms, had_no_target} */

static void note_failure(const struct job *job, const struct error *err)
{
    const char *id = job->errand.id;
    int64_t count = json_get_integer(json_object_get(setbacks, id), "count") + 1;
    int64_t pause_ms =
        MIN_OF(500LL << MIN_OF(count, 20), job->errand.isolation ? PAUSE_MOST_MS : 10 * STALLED_AFTER_MS);

    if (!text_equal(json_get_text(json_object_get(setbacks, id), "reason"), err->message))
        log_warn("cannot %s sandbox %s: %s", job->parks ? "pause" : "move", id, err->message);
    json_object_set_new(setbacks, id,
                        json_pack("{sI so sI}", "count", (json_int_t)count, "reason", json_text(err->message),
                                  "retry_at_ms", (json_int_t)(clock_monotonic_ms() + pause_ms)));
}

static int park(const struct errand_of_move *errand, struct error *err)
{
    _auto_free_ char *path = xasprintf("sandboxes/%s/park", errand->id);
    _auto_answer_ struct answer answer = {0};

    node_call(errand->node, "POST", path, NULL, &answer);
    return (*err = answer.failure).code;
}

static void run_job(void *argument)
{
    struct job *job = argument;
    struct error err;
    int r = job->parks ? park(&job->errand, &err) : move_carry_out(kube, &job->errand, &err);

    /* While Kubernetes is away, that is no sandbox's fault. */
    if (r == -EINPROGRESS)
        fiber_sleep(STALLED_AFTER_MS);
    else if (r < 0 && r != -EEXIST && r != -ENOENT)
        note_failure(job, &err);
    else if (r == 0 && !job->parks)
        json_object_del(setbacks, job->errand.id);
    if (job->errand.node)
        job->errand.node->moving--;
    json_object_del(busy, job->errand.id);
    json_decref(job->terms);
    free(job);
}

static bool must_wait(const char *id)
{
    return json_get_integer(json_object_get(setbacks, id), "retry_at_ms") > clock_monotonic_ms();
}

/* `terms` has an id, and perhaps an isolation, a ticket and departing. `node` may be NULL. */
static void start_job(struct node *node, json_t *terms, bool parks)
{
    const char *id = json_get_text(terms, "id");

    if (json_object_get(busy, id) || json_object_size(busy) >= JOBS_MAX ||
        (node && node->moving >= MOVES_OF_A_NODE_MAX) ||
        id[strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789")])
        return;

    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){.terms = json_incref(terms), .parks = parks};
    job->errand = (struct errand_of_move){id, node, json_string_value(json_object_get(terms, "isolation")),
                                          json_string_value(json_object_get(terms, "ticket")),
                                          json_is_true(json_object_get(terms, "departing"))};
    json_object_set_new(busy, id, json_true());
    if (node)
        node->moving++;
    fiber_spawn(run_job, job);
}

/* Returns why it stays, or NULL while there is something to wait for. */
static const char *send_away(struct node *node, json_t *sandbox)
{
    const char *id = json_get_text(sandbox, "id"),
               *obstacle = json_string_value(json_object_get(sandbox, "obstacle"));
    const json_t *setback = json_object_get(setbacks, id);
    bool gives_up = obstacle || json_get_integer(setback, "count") >= FAILURES_BEFORE_PARKING;
    bool is_at_rest = !json_is_true(json_object_get(sandbox, "has_processes")) ||
                      json_get_integer(sandbox, "parked_at_ms") >= node->draining_since_ms;
    struct error err;

    if (json_object_get(busy, id) || move_is_under_way(id))
        return NULL;
    if (gives_up && !is_at_rest &&
        json_get_integer(setback, "count") < (obstacle ? 1 : 2 * FAILURES_BEFORE_PARKING)) {
        start_job(node, sandbox, true);
        return NULL;
    }
    if (obstacle)
        return obstacle;

    _auto_choice_ struct choice targets =
        move_targets(node, json_get_text(sandbox, "isolation"),
                     json_is_true(json_object_get(sandbox, "has_memory")), &err);
    /* A node that has come since need not wait for the next try. */
    if (targets.count > 0 && (!must_wait(id) || json_is_true(json_object_get(setback, "had_no_target")))) {
        start_job(node, sandbox, false);
        return NULL;
    }
    if (!must_wait(id)) {
        note_failure(&(struct job){.errand = {.id = id, .isolation = ""}}, &err);
        json_object_set_new(json_object_get(setbacks, id), "had_no_target", json_true());
    }
    return gives_up ? json_get_text(json_object_get(setbacks, id), "reason") : NULL;
}

static void drain_once(struct node *node)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(10 * STALLED_AFTER_MS);
    _auto_answer_ struct answer answer = {0};
    json_t *sandbox;
    size_t i;

    if (node_call(node, "GET", "sandboxes", NULL, &answer) < 0 || !node->draining_since_ms)
        return;
    json_decref(node->staying);
    node->staying = json_array();
    json_array_foreach (answer.json, i, sandbox) {
        const char *reason = send_away(node, sandbox);

        if (reason)
            json_array_append_new(
                node->staying, json_pack("{sO ss}", "id", json_object_get(sandbox, "id"), "reason", reason));
    }
    node->is_drained = json_array_size(node->staying) == json_array_size(answer.json);
}

static void keep_draining(void *argument)
{
    struct node *node = argument;

    while (node->draining_since_ms && node->port) {
        drain_once(node);
        fiber_sleep(node->moving > 0 ? EVERY_MS / 5 : EVERY_MS);
    }
    node->is_swept = false;
}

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
            if (json_object_get(tickets_before, json_get_text(copy, "ticket")) && !must_wait(id) &&
                !move_is_under_way(id))
                start_job(node, copy, false);
        }
    }
    json_decref(tickets_before);
    tickets_before = tickets;
}

/* Without its Move, a stale copy on a node that is away would pass for the sandbox. */
static bool all_nodes_answer(void)
{
    list_for_each (struct node, node, &nodes, link)
        if (node_is_expected(node) && !node->answers)
            return false;
    return true;
}

/* One that is back where it was made is found by its mark. */
static bool is_spent(const char *id, const json_t *spec)
{
    const struct node *node = node_by_name(json_get_text(spec, "node"));

    if (!node)
        return phase_is(spec, "Settled") || phase_is(spec, "Landed");
    return phase_is(spec, "Settled") && node->answers &&
           node->asked_at_ms > json_get_integer(spec, "seen_at_ms") &&
           !json_object_get(json_object_get(node->holdings, "newcomers"), id);
}

static void sweep_moves(json_t *fenced)
{
    _auto_json_ json_t *spent = json_object();
    bool may_forget = all_nodes_answer();
    struct error ignored;
    const char *id;
    json_t *spec;

    json_object_foreach (moves_all(), id, spec) {
        if (clock_monotonic_ms() - json_get_integer(spec, "seen_at_ms") < STALLED_AFTER_MS)
            continue;
        if (may_forget && json_object_size(spent) < FORGOTTEN_AT_ONCE_MAX && !json_object_get(fenced, id) &&
            is_spent(id, spec)) {
            json_object_set(spent, id, spec);
        } else if (!phase_is(spec, "Settled") && !must_wait(id)) {
            _auto_json_ json_t *terms = json_pack("{ss}", "id", id);

            start_job(NULL, terms, false);
        }
    }
    json_object_foreach (spent, id, spec)
        if (move_forget(kube, id, json_get_integer(spec, "revision"), &ignored) == -EINPROGRESS)
            return;
}

static void keep_sweeping(void *unused)
{
    /* Many take long to look through. */
    while (fiber_sleep(STALLED_AFTER_MS / 2 + (int64_t)json_object_size(moves_all()) / 20) == 0) {
        _auto_json_ json_t *fenced = json_object();

        if (!members_are_known() || !moves_are_known())
            continue;
        sweep_fences(fenced);
        sweep_moves(fenced);
    }
}

static void keep_looking_for_cordons(void *unused)
{
    for (bool had_drains = false; fiber_sleep(EVERY_MS / 5) == 0;) {
        bool any_drains = false;

        list_for_each (struct node, node, &nodes, link) {
            if (node->draining_since_ms && node->port && !node->is_swept && members_are_known() &&
                moves_are_known()) {
                node->is_swept = true;
                fiber_spawn(keep_draining, node);
            }
            any_drains |= node->is_swept;
        }
        /* The next drain begins afresh. */
        if (!any_drains && had_drains)
            json_object_clear(setbacks);
        had_drains = any_drains;
    }
}

void drains_start(struct kube *client)
{
    kube = client;
    busy = json_object();
    setbacks = json_object();
    fiber_spawn(keep_sweeping, NULL);
    fiber_spawn(keep_looking_for_cordons, NULL);
}
