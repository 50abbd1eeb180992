/* Replies that are joined or added up, and have no pages. */
#include "base/memory.h"
#include "base/text.h"
#include "cluster/handlers.h"
#include "cluster/merge.h"

/* Adds another node's reply to the first one's. */
typedef void joiner(json_t *whole, json_t *part);

static int join(struct call *call, joiner *add, void (*finish)(json_t *whole), struct error *err)
{
    _auto_gathering_ struct gathering gathering = {0};
    json_t *whole = NULL;
    int r = merge_gather(call, NULL, NULL, &gathering, err);

    if (r <= 0)
        return r;
    for_each_answer (answer, &gathering) {
        if (answer->failure.code == 0 && whole)
            add(whole, answer->json);
        else if (answer->failure.code == 0)
            whole = answer->json;
    }
    if (!whole)
        return error_set(err, -EIO, "the nodes' answers are not JSON");
    if (finish)
        finish(whole);
    merge_note_partial(call, &gathering);
    return call_reply_json(call, json_incref(whole));
}

static void add_items(json_t *whole, json_t *part)
{
    json_array_extend(whole, part);
}

static int compare_ages(const void *a, const void *b)
{
    const json_t *first = *(json_t *const *)a, *second = *(json_t *const *)b;

    return strcmp(json_get_text(first, "createdAt"), json_get_text(second, "createdAt"))
               ?: strcmp(json_get_text(first, "id"), json_get_text(second, "id"));
}

static void sort_oldest_first(json_t *list)
{
    _auto_json_ json_t *held = json_copy(list);
    size_t count = json_array_size(list);
    _auto_free_ json_t **items = (json_t **)xcalloc(count + 1, sizeof(json_t *));

    for (size_t i = 0; i < count; i++)
        items[i] = json_array_get(held, i);
    qsort((void *)items, count, sizeof(json_t *), compare_ages);
    for (size_t i = 0; i < count; i++)
        json_array_set(list, i, items[i]);
}

int merge_approvals(struct call *call, struct error *err)
{
    return join(call, add_items, sort_oldest_first, err);
}

int merge_volumes(struct call *call, struct error *err)
{
    return join(call, add_items, NULL, err);
}

static void add_samples(json_t *whole, json_t *part)
{
    json_object_update(json_object_get(whole, "sandboxes"), json_object_get(part, "sandboxes"));
}

int merge_latest_metrics(struct call *call, struct error *err)
{
    return join(call, add_samples, NULL, err);
}

static void add_number(json_t *whole, const char *name, const json_t *more)
{
    const json_t *before = json_object_get(whole, name);
    json_int_t sum;

    if (json_is_integer(before) && json_is_integer(more) &&
        !__builtin_add_overflow(json_integer_value(before), json_integer_value(more), &sum))
        json_object_set_new(whole, name, json_integer(sum));
    else if (json_is_number(before))
        json_object_set_new(whole, name, json_real(json_number_value(before) + json_number_value(more)));
}

static void add_numbers(json_t *whole, json_t *part)
{
    const char *name;
    json_t *more;

    json_object_foreach (part, name, more)
        add_number(whole, name, more);
}

int merge_prune(struct call *call, struct error *err)
{
    return join(call, add_numbers, NULL, err);
}

/* Every node counts all of a team's templates, and only its own snapshots. */
static void add_usage(json_t *whole, json_t *part)
{
    _auto_json_ json_t *by_name = json_object();
    json_t *team;
    size_t i;

    json_array_foreach (whole, i, team)
        json_object_set(by_name, json_get_text(team, "id"), team);
    json_array_foreach (part, i, team) {
        json_t *sum = json_object_get(by_name, json_get_text(team, "id")),
               *used = json_object_get(team, "used");

        json_object_set(used, "storageMB", json_object_get(used, "snapshotsMB"));
        add_numbers(json_object_get(sum, "used"), used);
        add_numbers(json_object_get(sum, "total"), json_object_get(team, "total"));
    }
}

static void finish_usage(json_t *whole)
{
    for (size_t i = 0; i < json_array_size(whole); i++)
        json_object_del(json_object_get(json_array_get(whole, i), "used"), "snapshotsMB");
}

int merge_usage(struct call *call, struct error *err)
{
    return join(call, add_usage, finish_usage, err);
}

static void add_server(json_t *whole, json_t *part)
{
    json_t *tiers = json_object_get(json_object_get(whole, "isolation"), "available"), *tier;
    size_t i;

    add_number(whole, "sandboxes", json_object_get(part, "sandboxes"));
    add_number(whole, "max_sandboxes", json_object_get(part, "max_sandboxes"));
    add_numbers(json_object_get(whole, "host"), json_object_get(part, "host"));
    if (!json_is_true(json_object_get(part, "saves_memory")))
        json_object_set_new(whole, "saves_memory", json_false());
    json_array_foreach (json_object_get(json_object_get(part, "isolation"), "available"), i, tier) {
        size_t place = 0;

        while (place < json_array_size(tiers) && !json_equal(json_array_get(tiers, place), tier))
            place++;
        if (place == json_array_size(tiers))
            json_array_append(tiers, tier);
    }
}

/* A client that happens to run on a node cannot know that its sandbox will. */
static void finish_server(json_t *whole)
{
    json_object_set_new(whole, "share_door", json_string(""));
}

int merge_server(struct call *call, struct error *err)
{
    return join(call, add_server, finish_server, err);
}
