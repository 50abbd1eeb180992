/*
 * Lists in order of time, merged page by page. A token is a time and, since two nodes may have the same, a
 * hash of the id. So it stays good while sandboxes come, go and move.
 */
#include "base/memory.h"
#include "base/text.h"
#include "cluster/handlers.h"
#include "cluster/merge.h"

#include <inttypes.h>

#define PAGE_SIZE_MAX 100
#define TIME_MS_MAX (INT64_MAX / 2) /* so that there is room to step past it */
#define SHARE_GROWTH 4

struct place {
    int64_t ms;
    uint64_t tie; /* 0 comes before all */
};

struct item {
    struct place place;
    json_t *value;
};

struct pager {
    struct call *call;
    const char *id_field, *time_field;
    bool is_paged, is_oldest_first;
    int64_t limit;
    int64_t share; /* what each node is asked for in this round */
    bool has_next;
    struct place next;
    json_t *page; /* by id */
};

static void pager_free(struct pager *pager)
{
    json_decref(pager->page);
}

static int compare_places(const struct pager *pager, struct place a, struct place b)
{
    int by_time = (a.ms > b.ms) - (a.ms < b.ms);

    return (pager->is_oldest_first ? by_time : -by_time) ?: (a.tie > b.tie) - (a.tie < b.tie);
}

static int compare_items(const void *a, const void *b, void *pager)
{
    return compare_places(pager, ((const struct item *)a)->place, ((const struct item *)b)->place);
}

static bool place_parse(const char *token, struct place *ret)
{
    struct cursor rest = cursor_of_string(token), time;
    uint64_t ms;

    ret->tie = 0;
    if (!cursor_field(&rest, '-', &time) || !text_to_u64(time, &ms) || ms > TIME_MS_MAX)
        return false;
    ret->ms = (int64_t)ms;
    return rest.size == 0 || text_to_u64(rest, &ret->tie);
}

static void ask_for_page(struct node *node, const void *argument, struct answer *ret)
{
    const struct pager *pager = argument;
    _auto_buffer_ struct buffer target = {0};

    target_without(pager->call, (const char *const[]){"nextToken", pager->is_paged ? "limit" : NULL, NULL},
                   &target);
    if (pager->is_paged)
        buffer_printf(&target, "limit=%" PRId64 "&", pager->share);
    if (pager->has_next)
        buffer_printf(&target, "nextToken=%" PRId64, pager->next.ms);
    ask_with_target(pager->call, node, buffer_text(&target), ret);
}

/* Adds the items from the token on. Returns whether a node has more, and if so the first place where one
 * does. */
static bool collect(const struct pager *pager, const struct gathering *gathering, struct buffer *items,
                    struct place *ret_horizon)
{
    bool has_horizon = false;

    for_each_answer (answer, gathering) {
        struct place more;
        json_t *value;
        size_t i;

        if (answer->failure.code < 0)
            continue;
        json_array_foreach (answer->json, i, value) {
            struct item item = {{0, text_hash(json_get_text(value, pager->id_field)) + 1ULL}, value};

            rfc3339_parse(json_get_text(value, pager->time_field), &item.place.ms);
            if (!pager->has_next || compare_places(pager, item.place, pager->next) >= 0)
                buffer_add(items, &item, sizeof item);
        }
        if (place_parse(http_header(&answer->head, "X-Next-Token") ?: "", &more) &&
            (!has_horizon || compare_places(pager, more, *ret_horizon) < 0)) {
            *ret_horizon = more;
            has_horizon = true;
        }
    }
    return has_horizon;
}

/* One that moves is on two nodes for a moment, and paused on the one that it has left. */
static bool take(struct pager *pager, json_t *value)
{
    const char *id = json_get_text(value, pager->id_field);
    bool is_twin = json_object_get(pager->page, id);

    if (!is_twin && (int64_t)json_object_size(pager->page) == pager->limit)
        return false;
    if (!is_twin || text_equal(json_get_text(value, "state"), "running"))
        json_object_set(pager->page, id, value);
    return true;
}

/* Returns whether another round could add to the page. */
static bool take_round(struct pager *pager, const struct gathering *gathering)
{
    _auto_buffer_ struct buffer items = {0};
    struct place horizon = {0};
    bool has_horizon = collect(pager, gathering, &items, &horizon);
    bool is_stuck = has_horizon && pager->has_next && compare_places(pager, horizon, pager->next) <= 0;
    struct cursor rest = buffer_cursor(&items);

    if (items.size > 0)
        qsort_r(items.data, items.size / sizeof(struct item), sizeof(struct item), compare_items, pager);
    if (is_stuck && pager->share < PAGE_SIZE_MAX)
        return true;
    /* More of one node share a millisecond than fit its page. Going on loses those, but ends. */
    if (is_stuck)
        horizon = (struct place){pager->next.ms + (pager->is_oldest_first ? 1 : -1), 0};
    pager->has_next = has_horizon;
    pager->next = horizon;
    for (struct item item; cursor_copy(&rest, &item, sizeof item) &&
                           (!has_horizon || compare_places(pager, item.place, horizon) < 0);) {
        if (!take(pager, item.value)) {
            pager->has_next = true;
            pager->next = item.place;
            break;
        }
    }
    return pager->has_next && (int64_t)json_object_size(pager->page) < pager->limit;
}

static int read_paging(struct pager *pager, struct error *err)
{
    const struct query *query = &pager->call->query;
    const char *token = query_get(query, "nextToken") ?: "";

    pager->limit = pager->is_paged ? PAGE_SIZE_MAX : INT64_MAX;
    if (!pager->is_paged)
        return 0;
    pager->has_next = *token;
    if (*token && !place_parse(token, &pager->next))
        return error_set(err, -EINVAL, "nextToken must be the X-Next-Token of the page before");
    return query_get_integer(query, "limit", 1, PAGE_SIZE_MAX, &pager->limit, err);
}

/* A whole page from each of many nodes would be thrown away, but for one in as many. */
static int64_t first_share(const struct pager *pager)
{
    int64_t count = 0, limit = MIN_OF(pager->limit, PAGE_SIZE_MAX);

    list_for_each (struct node, node, &nodes, link)
        count += node->answers;
    return MIN_OF(2 + 2 * limit / MAX_OF(count, 1), PAGE_SIZE_MAX);
}

static int reply_page(struct pager pattern, struct error *err)
{
    _auto_(pager_free) struct pager pager = pattern;
    _auto_gathering_ struct gathering gathering = {0};
    struct call *call = pager.call;
    json_t *value;
    const char *id;
    int r = read_paging(&pager, err);

    pager.page = json_object();
    pager.share = first_share(&pager);
    /* A node that has missed one round must be named, so that round is the last. */
    for (bool goes_on = r == 0; goes_on;) {
        gathering_free(&gathering);
        if ((r = merge_gather(call, ask_for_page, &pager, &gathering, err)) <= 0)
            return r;
        goes_on = take_round(&pager, &gathering);
        pager.share = MIN_OF(SHARE_GROWTH * pager.share, PAGE_SIZE_MAX);
        for_each_answer (answer, &gathering)
            goes_on &= answer->failure.code == 0 || json_object_size(pager.page) == 0;
    }
    if (r < 0)
        return r;

    _auto_free_ char *token = xasprintf("%" PRId64 "-%" PRIu64, pager.next.ms, pager.next.tie);
    json_t *list = json_array();
    json_object_foreach (pager.page, id, value)
        json_array_append(list, value);
    if (pager.has_next)
        http_reply_add_header(call->http, "X-Next-Token", token);
    merge_note_partial(call, &gathering);
    return call_reply_json(call, list);
}

int merge_sandboxes(struct call *call, struct error *err)
{
    return reply_page(
        (struct pager){.call = call,
                       .id_field = "sandboxID",
                       .time_field = "startedAt",
                       .is_paged = true,
                       .is_oldest_first = text_equal(query_get(&call->query, "order") ?: "", "asc")},
        err);
}

int merge_all_sandboxes(struct call *call, struct error *err)
{
    return reply_page((struct pager){.call = call, .id_field = "sandboxID", .time_field = "startedAt"}, err);
}

int merge_snapshots(struct call *call, struct error *err)
{
    return reply_page(
        (struct pager){.call = call, .id_field = "snapshotID", .time_field = "createdAt", .is_paged = true},
        err);
}
