/*
 * The nodes' audit trails as one, in order of time. Each node numbers its own events, so a position here is a
 * list, MARK.NUMBER_MARK.NUMBER, and a node that was away is read on from where it stood.
 */
#include "audit/record.h"
#include "base/memory.h"
#include "base/text.h"
#include "cluster/handlers.h"
#include "cluster/merge.h"

#include <inttypes.h>

#define PAGE_EVENTS_MAX 1000
/* With many nodes, each gives a few times its share, which bounds the gateway's memory. */
#define SHARES 8
#define FROM_THE_END 0x1FFFFFFFFFFFFFULL

struct reading {
    struct call *call;
    bool is_backwards;
    int64_t limit, limit_of_each;
    json_t *position; /* by mark */
};

/* What one node has given and is not merged yet. */
struct strand {
    const struct answer *answer;
    struct cursor rest;
    struct cursor line; /* empty at its end */
    struct audit_line event;
    bool is_damaged, has_more;
};

static void reading_free(struct reading *reading)
{
    json_decref(reading->position);
}

static int position_parse(const char *text, bool is_backwards, json_t *out, struct error *err)
{
    uint64_t number;

    if (text_to_u64(cursor_of_string(text), &number) && (is_backwards ? number >= FROM_THE_END : number == 0))
        return 0;
    for (struct cursor rest = cursor_of_string(text), part, mark; cursor_field(&rest, '_', &part);) {
        if (!cursor_until(&part, cursor_of_string("."), &mark) || mark.size != NODE_MARK_LENGTH ||
            !text_to_u64(part, &number) || number >= INT64_MAX ||
            json_object_setn_new(out, (const char *)mark.data, mark.size, json_integer((json_int_t)number)) <
                0)
            return error_set(
                err, -EINVAL,
                "each node numbers its own events, so %s must be the Hutch-%s of the page before, as it "
                "was given: or add node=NAME",
                is_backwards ? "before" : "after", is_backwards ? "Before" : "After");
    }
    return 0;
}

static void add_position(struct http_exchange *http, const char *header, json_t *position)
{
    _auto_buffer_ struct buffer text = {0};
    const char *mark;
    json_t *number;

    json_object_foreach (position, mark, number)
        buffer_printf(&text, "%s%s.%lld", text.size > 0 ? "_" : "", mark, json_integer_value(number));
    http_reply_add_header(http, header, buffer_text(&text));
}

static void ask_for_events(struct node *node, const void *argument, struct answer *ret)
{
    const struct reading *reading = argument;
    int64_t number = json_get_integer(reading->position, node->mark);
    _auto_buffer_ struct buffer target = {0};

    target_without(reading->call, (const char *const[]){"after", "before", "limit", NULL}, &target);
    buffer_printf(&target, "limit=%" PRId64 "&%s=%" PRId64, reading->limit_of_each,
                  reading->is_backwards ? "before" : "after",
                  reading->is_backwards && !number ? INT64_MAX : number);
    ask_with_target(reading->call, node, buffer_text(&target), ret);
}

static json_t *number_in(const struct answer *answer, const char *header)
{
    uint64_t number = 0;

    text_to_u64(cursor_of_string(http_header(&answer->head, header) ?: ""), &number);
    return json_integer((json_int_t)number);
}

static void advance(struct strand *strand)
{
    strand->line = (struct cursor){0};
    cursor_field(&strand->rest, '\n', &strand->line);
    strand->is_damaged = strand->line.size > 0 && !audit_line_read(strand->line, &strand->event);
}

/* NULL once the next event could be one that a node has not given yet. One without a number cannot wait for
 * the next page. */
static struct strand *next_strand(const struct reading *reading, struct strand *strands, size_t count,
                                  bool is_full)
{
    struct strand *first = NULL;
    bool must_stop = is_full;

    for (struct strand *strand = strands; strand < strands + count; strand++) {
        if (strand->is_damaged)
            return strand;
        must_stop |= strand->line.size == 0 && strand->has_more;
        if (strand->line.size > 0 &&
            (!first || (reading->is_backwards ? strand->event.time_ms >= first->event.time_ms
                                              : strand->event.time_ms < first->event.time_ms)))
            first = strand;
    }
    return must_stop ? NULL : first;
}

static int reply_merged(struct reading *reading, const struct gathering *gathering)
{
    _auto_free_ struct strand *strands = xcalloc(gathering->count, sizeof *strands);
    _auto_json_ json_t *ends = json_object();
    _auto_buffer_ struct buffer lines = {0};
    struct http_exchange *http = reading->call->http;
    bool has_more = false;
    size_t count = 0;

    for_each_answer (answer, gathering) {
        if (answer->failure.code < 0)
            continue;
        strands[count] =
            (struct strand){.answer = answer,
                            .rest = buffer_cursor(&answer->body),
                            .has_more = http_header_has_token(&answer->head, "Hutch-More", "true")};
        advance(&strands[count++]);
    }

    struct strand *strand;
    for (int64_t taken = 0; (strand = next_strand(reading, strands, count, taken >= reading->limit));
         taken++) {
        buffer_add_cursor(&lines, strand->line);
        buffer_add_text(&lines, "\n");
        advance(strand);
    }
    for (strand = strands; strand < strands + count; strand++) {
        const char *mark = strand->answer->node->mark;

        has_more |= strand->has_more || strand->line.size > 0;
        json_object_set_new(ends, mark, number_in(strand->answer, "Hutch-After"));
        json_object_set_new(
            reading->position, mark,
            strand->line.size > 0
                ? json_integer(strand->event.seq + (reading->is_backwards ? 1 : -1))
                : number_in(strand->answer, reading->is_backwards ? "Hutch-Before" : "Hutch-After"));
    }
    add_position(http, "Hutch-After", reading->is_backwards ? ends : reading->position);
    if (reading->is_backwards)
        add_position(http, "Hutch-Before", reading->position);
    http_reply_add_header(http, "Hutch-More", has_more ? "true" : "false");
    merge_note_partial(reading->call, gathering);
    call_allow_origin(reading->call);
    http_reply(http, 200, "application/x-ndjson", buffer_cursor(&lines));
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

int merge_audit(struct call *call, struct error *err)
{
    const char *after = query_get(&call->query, "after"), *before = query_get(&call->query, "before"),
               *node = query_get(&call->query, "node");
    _auto_(reading_free) struct reading reading = {
        .call = call, .is_backwards = before, .limit = PAGE_EVENTS_MAX, .position = json_object()};
    _auto_gathering_ struct gathering gathering = {0};
    int64_t node_count = 0;

    if (node)
        return relay_to_named(call, node, err);
    if (after && before)
        return error_set(err, -EINVAL, "after reads forwards and before backwards: give one");
    if (position_parse(before ?: after ?: "", before, reading.position, err) < 0 ||
        query_get_integer(&call->query, "limit", 1, PAGE_EVENTS_MAX, &reading.limit, err) < 0)
        return err->code;
    list_for_each (struct node, each, &nodes, link)
        node_count += node_is_expected(each);
    reading.limit_of_each = MIN_OF(reading.limit, SHARES + SHARES * reading.limit / (node_count ?: 1));

    int r = merge_gather(call, ask_for_events, &reading, &gathering, err);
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

    json_t *heads = json_object();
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

    return node ? relay_to_named(call, node, err)
                : error_set(err, -EINVAL,
                            "each node numbers its own events: add node=NAME, as the event has it");
}
