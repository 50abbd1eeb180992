#include "cluster/jobs.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "wire/warden.h"

#define JOBS_OF_A_NODE_MAX 4
#define JOBS_MAX 256
#define FIRST_WAIT_MS 1000LL
#define KUBERNETES_AWAY_MS 2000

struct job {
    const struct job_kind *kind;
    struct setbacks *setbacks;
    struct errand_of_move errand;
    json_t *terms; /* it holds the errand's texts */
};

static struct kube *kube;
static json_t *running; /* by id */

void move_jobs_open(struct kube *client)
{
    kube = client;
    running = json_object();
}

int64_t setback_count(const struct setbacks *setbacks, const char *id)
{
    return json_get_integer(json_object_get(setbacks->by_id, id), "count");
}

bool setback_is_fresh(const struct setbacks *setbacks, const char *id)
{
    return json_get_integer(json_object_get(setbacks->by_id, id), "retry_at_ms") > clock_monotonic_ms();
}

void setback_note(struct setbacks *setbacks, const struct job_kind *kind, const char *id,
                  const struct error *err)
{
    int64_t count = setback_count(setbacks, id);
    int64_t wait_ms = MIN_OF(FIRST_WAIT_MS << MIN_OF(count, 20), kind->longest_wait_ms);

    if (!text_equal(json_get_text(json_object_get(setbacks->by_id, id), "reason"), err->message))
        log_warn("cannot %s sandbox %s: %s", kind->verb, id, err->message);
    setbacks->by_id = setbacks->by_id ?: json_object();
    json_object_set_new(setbacks->by_id, id,
                        json_pack("{sI so sI}", "count", (json_int_t)count + 1, "reason",
                                  json_text(err->message), "retry_at_ms",
                                  (json_int_t)clock_monotonic_ms() + wait_ms));
}

static void run_job(void *argument)
{
    struct job *job = argument;
    struct error err;
    int r = job->kind->run(kube, &job->errand, &err);

    /* It is no sandbox's fault that Kubernetes is away, or that another gateway was quicker. */
    if (r == -EINPROGRESS)
        fiber_sleep(KUBERNETES_AWAY_MS);
    else if (r < 0 && r != -EEXIST && r != -ENOENT)
        setback_note(job->setbacks, job->kind, job->errand.id, &err);
    else if (r == 0)
        json_object_del(job->setbacks->by_id, job->errand.id);
    if (job->errand.node)
        job->errand.node->moving--;
    json_object_del(running, job->errand.id);
    json_decref(job->terms);
    free(job);
}

bool move_job_is_running(const char *id)
{
    return json_object_get(running, id);
}

void move_job_start(const struct job_kind *kind, struct setbacks *setbacks, struct node *node, json_t *terms)
{
    const char *id = json_get_text(terms, "id");

    if (move_job_is_running(id) || json_object_size(running) >= JOBS_MAX ||
        (node && node->moving >= JOBS_OF_A_NODE_MAX) || !id_is_valid(id, SANDBOX_ID_SIZE))
        return;

    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){.kind = kind, .setbacks = setbacks, .terms = json_incref(terms)};
    job->errand = (struct errand_of_move){.id = id,
                                          .node = node,
                                          .isolation = json_get_text(terms, "isolation"),
                                          .ticket = json_string_value(json_object_get(terms, "ticket")),
                                          .is_departing = json_is_true(json_object_get(terms, "departing")),
                                          .has_memory = json_is_true(json_object_get(terms, "has_memory")),
                                          .reason = json_get_text(terms, "reason")};
    json_object_set_new(running, id, json_true());
    if (node)
        node->moving++;
    fiber_spawn(run_job, job);
}
