#include "cluster/gathering.h"

#include "base/memory.h"
#include "fleet/headers.h"

#define LOOKUP_MS 5000
#define HOLDERS_KEPT_MS 2000

struct errand {
    struct task task;
    struct answer *answer;
    node_asker *ask;
    const void *argument;
    int64_t deadline_ms;
};

static void run_errand(void *argument)
{
    struct errand *errand = argument;

    fiber_set_deadline(errand->deadline_ms);
    errand->ask(errand->answer->node, errand->argument, errand->answer);
}

void gather_with(const struct choice *whom, node_asker *ask, const void *argument, int64_t within_ms,
                 struct gathering *ret)
{
    _auto_choice_ struct choice all = whom ? (struct choice){0} : choice_by_hash("");
    const struct choice *asked = whom ?: &all;
    _auto_free_ struct errand *errands = xcalloc(asked->count + 1, sizeof *errands);

    *ret = (struct gathering){xcalloc(asked->count + 1, sizeof *ret->answers), asked->count};
    for (size_t i = 0; i < asked->count; i++) {
        struct node *node = ret->answers[i].node = asked->items[i].node;

        errands[i] = (struct errand){.answer = &ret->answers[i],
                                     .ask = ask,
                                     .argument = argument,
                                     .deadline_ms = clock_monotonic_ms() + within_ms};
        error_write(&ret->answers[i].failure, -EHOSTUNREACH, "node %s does not answer", node->name);
        if (!node->is_lost)
            task_start(&errands[i].task, run_errand, &errands[i]);
    }
    for (size_t i = 0; i < asked->count; i++)
        if (task_join(&errands[i].task) < 0)
            task_stop(&errands[i].task);
}

static void ask_same(struct node *node, const void *question, struct answer *ret)
{
    node_ask(node, question, ret);
}

void gather(const struct choice *whom, const struct question *question, int64_t within_ms,
            struct gathering *ret)
{
    gather_with(whom, ask_same, question, within_ms, ret);
}

void gathering_free(struct gathering *gathering)
{
    for (size_t i = 0; i < gathering->count; i++)
        answer_free(&gathering->answers[i]);
    free(gathering->answers);
    *gathering = (struct gathering){0};
}

json_t *holding_query(const char *team, const char *kind, const char *name)
{
    return json_pack("{ss ss so}", "team", team, "kind", kind, "name", json_text(name));
}

struct node *gather_holders(const struct choice *whom, json_t *query, struct choice *ret)
{
    _auto_gathering_ struct gathering gathering = {0};
    _auto_(buffer_wipe) struct buffer text = {0};
    struct node *silent = NULL;

    json_write(&text, query);
    json_decref(query);
    gather(whom,
           &(struct question){.method = "POST", .target = NODE_ROUTE "/holds", .body = buffer_cursor(&text)},
           LOOKUP_MS, &gathering);
    for_each_answer (answer, &gathering) {
        if (answer->failure.code < 0)
            silent = answer->node;
        else if (json_is_true(json_object_get(answer->json, "holds")))
            choice_add(ret, answer->node, (double)json_get_integer(answer->json, "made_at_ms"));
    }
    choice_sort(ret);
    return silent;
}

/* A run of creates from one snapshot must not set all nodes to work each time. */
struct node *find_holder(const char *team, const char *kind, const char *name, struct node **ret_silent)
{
    static json_t *recent;
    static int64_t recent_since_ms;
    _auto_json_ json_t *query = holding_query(team, kind, name);
    _auto_free_ char *key = json_dumps(query, JSON_COMPACT);
    _auto_choice_ struct choice likely = {0}, holders = {0};

    if (!recent || clock_monotonic_ms() - recent_since_ms > HOLDERS_KEPT_MS) {
        json_decref(recent);
        recent = json_object();
        recent_since_ms = clock_monotonic_ms();
    }

    struct node *last = node_by_name(json_get_text(recent, key));
    if (last && last->answers) {
        choice_add(&likely, last, 0);
        gather_holders(&likely, json_incref(query), &holders);
    }
    *ret_silent = holders.count > 0 ? NULL : gather_holders(NULL, json_incref(query), &holders);
    if (holders.count == 0)
        return NULL;
    json_object_set_new(recent, key, json_string(holders.items[0].node->name));
    return holders.items[0].node;
}
