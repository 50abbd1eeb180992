/* The nodes' audit trails as one. A node that was away is read on from where it stood. */
#include "base/memory.h"
#include "base/text.h"
#include "cluster/handlers.h"
#include "cluster/merge.h"
#include "cluster/trail_merge.h"
#include "fleet/headers.h"

#include <inttypes.h>

#define PAGE_EVENTS_MAX 1000
/* With many nodes, each gives a few times its share, which bounds the gateway's memory. */
#define SHARES 8
#define NAME_THE_NODE "name the event's node, with node=NAME or with --node"

struct reading {
    struct call *call;
    int64_t limit, limit_of_each;
    struct trail_position position;
    bool starts_at_end;
};

static void reading_free(struct reading *reading)
{
    position_free(&reading->position);
}

static int64_t number_in(const struct answer *answer, const char *header)
{
    uint64_t number = 0;

    text_to_u64(cursor_of_string(http_header(&answer->head, header) ?: ""), &number);
    return (int64_t)MIN_OF(number, (uint64_t)INT64_MAX - 1);
}

static void add_since(struct buffer *target, int64_t ms)
{
    char time[RFC3339_SIZE];

    rfc3339_format(ms, time);
    buffer_printf(target, "since=%s&", time);
}

/* The number of the node's first event from that time on, be it still to come. 0 on failure, which is in
 * `ret`. */
static int64_t find_number(const struct call *call, struct node *node, int64_t ms, struct answer *ret)
{
    _auto_buffer_ struct buffer target = {0};

    target_without(call, (const char *const[]){"before", "limit", "since", "sandbox", "type", NULL}, &target);
    add_since(&target, ms);
    buffer_add_text(&target, "limit=1");
    ask_with_target(call, node, buffer_text(&target), ret);
    if (ret->failure.code < 0)
        return 0;

    int64_t number = number_in(ret, "Hutch-After") + (ret->body.size == 0);
    answer_free(ret);
    return number;
}

static void ask_for_earlier(struct node *node, const void *argument, struct answer *ret)
{
    const struct reading *reading = argument;
    const struct trail_place place = position_get(&reading->position, node->mark);
    _auto_buffer_ struct buffer target = {0};
    int64_t before = place.seq ?: INT64_MAX;

    if (place.seq == 0 && place.from > 0 &&
        !(before = find_number(reading->call, node, position_turn(&reading->position, place.from - 1), ret)))
        return;
    target_without(reading->call, (const char *const[]){"before", "limit", NULL}, &target);
    buffer_printf(&target, "limit=%" PRId64 "&before=%" PRId64, reading->limit_of_each, before);
    ask_with_target(reading->call, node, buffer_text(&target), ret);
}

static void ask_for_later(struct node *node, const void *argument, struct answer *ret)
{
    const struct reading *reading = argument;
    const struct trail_place place = position_get(&reading->position, node->mark);
    const char *since = query_get(&reading->call->query, "since");
    _auto_buffer_ struct buffer target = {0};
    int64_t since_ms = 0;
    bool goes_by_time = place.seq == 0 && (!since || rfc3339_parse(since, &since_ms)) && place.from > 0 &&
                        place.from > since_ms;

    target_without(reading->call,
                   (const char *const[]){"after", "limit", goes_by_time ? "since" : NULL, NULL}, &target);
    if (goes_by_time)
        add_since(&target, place.from);
    buffer_printf(&target, "limit=%" PRId64 "&after=%" PRId64, reading->limit_of_each, place.seq);
    ask_with_target(reading->call, node, buffer_text(&target), ret);
}

static bool is_known(const char *mark)
{
    return node_by_mark(mark);
}

static void add_position(struct call *call, const struct gathering *gathering,
                         struct trail_position *position)
{
    _auto_buffer_ struct buffer text = {0};

    for_each_answer (answer, gathering)
        position_place(position, answer->node->mark);
    position_fold(position, is_known);
    position_format(position, &text);
    http_reply_add_header(call->http, position->is_backwards ? "Hutch-Before" : "Hutch-After",
                          buffer_text(&text));
}

static int reply_merged(struct reading *reading, const struct gathering *gathering)
{
    _auto_free_ struct trail_page *pages = xcalloc(gathering->count, sizeof *pages);
    _auto_buffer_ struct buffer lines = {0};
    struct call *call = reading->call;
    size_t count = 0;

    for_each_answer (answer, gathering)
        if (answer->failure.code == 0)
            pages[count++] =
                (struct trail_page){.mark = answer->node->mark,
                                    .lines = buffer_cursor(&answer->body),
                                    .after = number_in(answer, "Hutch-After"),
                                    .before = number_in(answer, "Hutch-Before"),
                                    .has_more = http_header_has_token(&answer->head, "Hutch-More", "true"),
                                    .reached_ms = number_in(answer, HEADER_REACHED),
                                    .clock_ms = number_in(answer, HEADER_CLOCK)};

    bool has_more = trail_merge(pages, count, reading->limit, &reading->position, &lines);
    if (reading->starts_at_end) {
        /* Of a node that has not answered, what is older than now is earlier, and the rest is later. */
        _auto_position_ struct trail_position ends = {.floor = clock_unix_ms()};

        reading->position.floor = position_turn(&reading->position, ends.floor - 1);
        trail_note_ends(pages, count, &ends);
        add_position(call, gathering, &ends);
    }
    add_position(call, gathering, &reading->position);
    http_reply_add_header(call->http, "Hutch-More", has_more ? "true" : "false");
    merge_note_partial(call, gathering);
    call_allow_origin(call);
    http_reply(call->http, 200, "application/x-ndjson", buffer_cursor(&lines));
    return 0;
}

static int relay_to_named(struct call *call, const char *name, struct error *err)
{
    struct node *node = node_by_name(name);

    if (call_find_team(call, err) < 0)
        return err->code;
    if (!*call->team)
        return call_relay_home(call, err);
    if (!node)
        return error_set(err, -ENOENT, "node \"%.100s\" was not found: \"hutch node ls\" lists them", name);
    return call_relay(call, node, 0, err);
}

static int64_t share_of_each(const struct reading *reading)
{
    int64_t node_count = 0;

    /* Few nodes have any event of one sandbox. */
    if (query_get(&reading->call->query, "sandbox"))
        return reading->limit;
    list_for_each (struct node, node, &nodes, link)
        node_count += node_is_expected(node);
    return MIN_OF(reading->limit, SHARES + SHARES * reading->limit / (node_count ?: 1));
}

int merge_audit(struct call *call, struct error *err)
{
    const char *after = query_get(&call->query, "after"), *before = query_get(&call->query, "before"),
               *node = query_get(&call->query, "node");
    _auto_(reading_free) struct reading reading = {
        .call = call, .limit = PAGE_EVENTS_MAX, .position.is_backwards = before};
    _auto_gathering_ struct gathering gathering = {0};

    if (node)
        return relay_to_named(call, node, err);
    if (after && before)
        return error_set(err, -EINVAL, "after reads forwards and before backwards: give one");
    if (!position_parse(cursor_of_string(before ?: after ?: "0"), &reading.position))
        return error_set(err, -EINVAL,
                         "each node numbers its own events: " NAME_THE_NODE
                         ", or give the last page's Hutch-%s as it came",
                         before ? "Before" : "After");
    if (query_get_integer(&call->query, "limit", 1, PAGE_EVENTS_MAX, &reading.limit, err) < 0)
        return err->code;
    reading.limit_of_each = share_of_each(&reading);
    reading.starts_at_end = before && reading.position.floor == 0 && reading.position.count == 0;

    int r = merge_gather(call, before ? ask_for_earlier : ask_for_later, &reading, &gathering, err);
    return r <= 0 ? r : reply_merged(&reading, &gathering);
}

int route_audit_head(struct call *call, struct error *err)
{
    _auto_gathering_ struct gathering gathering = {0};
    const char *team = "";

    if (query_get(&call->query, "node"))
        return relay_to_named(call, query_get(&call->query, "node"), err);

    int r = merge_gather(call, NULL, NULL, &gathering, err);
    if (r <= 0)
        return r;

    _auto_choice_ struct choice by_name = {0};
    json_t *heads = json_object();
    for_each_answer (answer, &gathering)
        choice_add(&by_name, answer->node, 0);
    choice_sort(&by_name);
    for (size_t i = 0; i < by_name.count; i++)
        json_object_set_new(heads, by_name.items[i].node->name, json_null());
    for_each_answer (answer, &gathering) {
        team = answer->failure.code == 0 ? json_get_text(answer->json, "team") : team;
        json_object_set_new(heads, answer->node->name,
                            json_incref(json_object_get(answer->json, "head")) ?: json_null());
    }
    merge_note_partial(call, &gathering);
    return call_reply_json(call, json_pack("{ss so}", "team", team, "nodes", heads));
}

int route_audit_output(struct call *call, struct error *err)
{
    const char *node = query_get(&call->query, "node");
    _auto_choice_ struct choice judges = choice_of_home(call_secret(call));
    _auto_answer_ struct answer verdict = {0};

    if (node)
        return relay_to_named(call, node, err);
    /* A refusal of the key comes first, as on a single server. No event has that number. */
    if (judges.count > 0)
        ask_with_target(call, judges.items[0].node, "/hutch/v1/audit/outputs/0", &verdict);
    if (verdict.head.status == 401 || verdict.head.status == 403)
        return call_reply_with(call, &verdict);
    return error_set(err, -ENOENT, "no output is found by a number alone: " NAME_THE_NODE);
}
