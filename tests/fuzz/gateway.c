/* The positions that a gateway gives its clients, and what it makes of nodes' answers. No node is dialled. */
#include "serving.h"

#include "base/clock.h"
#include "cluster/handlers.h"
#include "cluster/trail_position.h"
#include "fleet/headers.h"

#include <inttypes.h>

#define NODE_COUNT 3
#define ITEMS_MAX 24

typedef int call_handler(struct call *call, struct error *err);

static struct node fleet[NODE_COUNT] = {{.name = "one", .mark = "aaaaaa", .pod = "p", .answers = true},
                                        {.name = "two", .mark = "bbbbbb", .pod = "p", .answers = true},
                                        {.name = "three", .mark = "cccccc", .pod = "p", .answers = true}};
static void (*play_node)(size_t node, const struct query *query, struct answer *answer);

/* The linker puts it in place of the gateway's own. */
int __wrap_node_ask(struct node *node, const struct question *question, struct answer *ret);

int __wrap_node_ask(struct node *node, const struct question *question, struct answer *ret)
{
    _auto_(query_free) struct query query = {0};
    const char *mark = strchr(question->target, '?');
    struct error err;

    require(!strpbrk(question->target, " \r\n"));
    require(query_parse(cursor_of_string(mark ? mark + 1 : ""), &query, &err) == 0);
    *ret = (struct answer){.node = node, .head.status = 200};
    play_node((size_t)(node - fleet), &query, ret);
    if (ret->failure.code == 0)
        json_parse(buffer_cursor(&ret->body), &ret->json, &err);
    return ret->failure.code;
}

static void take_call(struct http_exchange *x, void *handle)
{
    _auto_(call_free) struct call call = {.http = x, .team = "team"};
    struct error err = {0};

    if (!accepted(query_parse(x->query, &call.query, &err) ?: (*(call_handler **)handle)(&call, &err), &err))
        http_reply_error(x, 400, err.message);
}

/* Whatever went in, one sound reply comes out. Returns whether that is a success. */
static bool ask(call_handler *handle, const char *query, struct answer *ret)
{
    _auto_free_ char *request = xasprintf("GET /list?%s HTTP/1.1\r\nHost: h\r\n\r\n", query);
    _auto_pieces_ struct pieces client = pieces_whole(cursor_of_string(request));
    _auto_(http_reader_free) struct http_reader reader;
    struct cursor piece;
    struct error err;
    int r;

    for (size_t i = list_empty(&nodes) ? 0 : NODE_COUNT; i < NODE_COUNT; i++)
        list_append(&nodes, &fleet[i].link);
    serve_one(&client, take_call, (void *)&handle);

    _auto_pieces_ struct pieces reply = pieces_whole(buffer_cursor(&client.written));
    http_reader_init(&reader, &reply.stream, HTTP_RESPONSE);
    require(http_read_head(&reader, &ret->head, &err) >= 0);
    while ((r = http_read_body(&reader, &piece, &err)) > 0)
        buffer_add_cursor(&ret->body, piece);
    require(r == 0 && http_await_message(&reader) == 0);
    return ret->head.status == 200;
}

static struct cursor script;

/* Each answer is one value for the headers that pages have, a NUL, the body, and a NUL. Then nodes are away.
 */
static void play_script(size_t node, const struct query *query, struct answer *answer)
{
    if (script.size == 0)
        error_write(&answer->failure, -EHOSTUNREACH, "it does not answer");

    _auto_free_ char *position = take_text(&script), *body = take_text(&script);
    position[strcspn(position, "\r\n")] = '\0';
    if (*position) {
        http_add_field(&answer->head.fields, "X-Next-Token", position);
        http_add_field(&answer->head.fields, "Hutch-After", position);
        http_add_field(&answer->head.fields, "Hutch-Before", position);
        http_add_field(&answer->head.fields, HEADER_REACHED, position);
        http_add_field(&answer->head.fields, HEADER_CLOCK, position);
        http_add_field(&answer->head.fields, "Hutch-More", "true");
    }
    buffer_add_text(&answer->body, body);
}

static call_handler *const merges[] = {merge_sandboxes,  merge_all_sandboxes, merge_snapshots,
                                       merge_approvals,  merge_volumes,       merge_usage,
                                       merge_server,     merge_prune,         merge_latest_metrics,
                                       merge_prometheus, merge_audit,         route_audit_head};

/* A byte that chooses the list, a query, a NUL, and the answers. */
static bool run_merge(struct cursor input)
{
    _auto_answer_ struct answer reply = {0};
    uint8_t which = 0;

    cursor_u8(&input, &which);
    _auto_free_ char *query = take_text(&input);
    query[strcspn(query, " \r\n")] = '\0';
    script = input;
    play_node = play_script;
    return ask(merges[which % ARRAY_SIZE(merges)], query, &reply);
}

static void add_event(struct buffer *out)
{
    buffer_printf(out,
                  "{\"v\":1,\"seq\":2,\"time\":\"1970-01-01T00:00:01Z\",\"type\":\"exec\",\"prev\":\"%064d\","
                  "\"hash\":\"%064d\"}\n",
                  0, 0);
}

static void sow_merge(void)
{
    static const char list[] = "[{'sandboxID':'a','snapshotID':'a','id':'a','state':'running','used':{'n':1},"
                               "'total':{'n':0.5},'startedAt':'1970-01-01T00:00:01Z','createdAt':'1970'}]",
                      object[] = "{'sandboxes':{'a':1},'max_sandboxes':9223372036854775,'host':{'cpus':2},"
                                 "'isolation':{'available':['gvisor']},'team':'t','head':'1:0'}";

    for (size_t which = 0; which < ARRAY_SIZE(merges); which++) {
        struct buffer seed = {0};

        buffer_add_u8(&seed, (uint8_t)which);
        buffer_add_string(&seed, "limit=1&order=asc&nextToken=900-7&before=b1.5_aaaaaa.9.7_bbbbbb.0.3");
        for (int node = 0; node < 2; node++) {
            buffer_add_string(&seed, which == 0 || merges[which] == merge_audit ? "2000" : "");
            if (merges[which] == merge_audit)
                add_event(&seed);
            else if (merges[which] == merge_prometheus)
                buffer_add_text(&seed, "# HELP a b\n# TYPE a gauge\na{team=\"t\"} 1\na 2\n");
            else
                add_json(&seed, which < 6 ? list : object);
            buffer_add_u8(&seed, 0);
        }
        sow_buffer(&seed);
    }
}

/* Honest nodes, which hold these. Each node's are in order of time. */
static struct {
    size_t node;
    int64_t ms;
} items[ITEMS_MAX];
static size_t item_count;

/* Each byte adds an item: its node, and how long after that node's last it comes. A node starts no two in one
 * millisecond. */
static void place_items(struct cursor input)
{
    int64_t ms[NODE_COUNT] = {0};
    uint8_t byte;

    for (item_count = 0; item_count < ITEMS_MAX && cursor_u8(&input, &byte); item_count++) {
        size_t node = items[item_count].node = byte % NODE_COUNT;

        items[item_count].ms = 1000 + (ms[node] += 1 + byte / 64);
    }
}

static int64_t number_in(const struct query *query, const char *name, int64_t otherwise)
{
    require(query_get_integer(query, name, 0, INT64_MAX, &otherwise, &(struct error){0}) == 0);
    return otherwise;
}

static void add_number(struct answer *answer, const char *header, int64_t number)
{
    _auto_free_ char *text = xasprintf("%" PRId64, number);

    http_add_field(&answer->head.fields, header, text);
}

static void play_list(size_t node, const struct query *query, struct answer *answer)
{
    bool is_forwards = query_get(query, "order");
    int64_t from = number_in(query, "nextToken", is_forwards ? 0 : INT64_MAX);
    _auto_json_ json_t *page = json_array();

    for (size_t step = 0; step < item_count; step++) {
        size_t i = is_forwards ? step : item_count - 1 - step;

        if (items[i].node != node || (is_forwards ? items[i].ms < from : items[i].ms > from))
            continue;
        if ((int64_t)json_array_size(page) == number_in(query, "limit", 100)) {
            add_number(answer, "X-Next-Token", items[i].ms);
            break;
        }
        json_array_append_new(page, json_pack("{so so}", "sandboxID", json_sprintf("%zu", i), "startedAt",
                                              json_time(items[i].ms)));
    }
    json_write(&answer->body, page);
}

struct walker {
    bool is_forwards, has_seen[ITEMS_MAX];
    size_t count;
    int64_t last_ms;
};

static void see(struct walker *walker, struct cursor name)
{
    uint64_t i;

    require(text_to_u64(name, &i) && i < item_count && !walker->has_seen[i]);
    require(walker->count++ == 0 ||
            (walker->is_forwards ? items[i].ms >= walker->last_ms : items[i].ms <= walker->last_ms));
    walker->has_seen[i] = true;
    walker->last_ms = items[i].ms;
}

/* Returns the position of the next page, or NULL after the last. */
static const char *read_sandboxes(struct walker *walker, int limit, const char *position,
                                  struct answer *reply)
{
    _auto_free_ char *query =
        xasprintf("limit=%d&nextToken=%s%s", limit, position ?: "", walker->is_forwards ? "&order=asc" : "");

    require(ask(merge_sandboxes, query, reply));
    require(json_parse(buffer_cursor(&reply->body), &reply->json, &(struct error){0}) == 0);
    for (size_t i = 0; i < json_array_size(reply->json); i++)
        see(walker, cursor_of_string(json_get_text(json_array_get(reply->json, i), "sandboxID")));
    return http_header(&reply->head, "X-Next-Token");
}

/* A byte that chooses how to read, and the items. Page by page, each comes once, and in order of time. */
static bool run_pages(struct cursor input)
{
    _auto_free_ char *position = NULL;
    uint8_t how = 0;

    cursor_u8(&input, &how);
    struct walker walker = {.is_forwards = how & 1};
    int limit = 1 + how / 2 % 8;

    place_items(input);
    play_node = play_list;
    do {
        _auto_answer_ struct answer reply = {0};
        size_t before = walker.count;
        const char *next = read_sandboxes(&walker, limit, position, &reply);

        require(walker.count - before <= (size_t)limit && (!next || walker.count > before));
        free(position);
        position = next ? xstrdup(next) : NULL;
    } while (position);
    require(walker.count == item_count);
    return true;
}

static void sow_pages(void)
{
    for (uint8_t how = 2; how < 4; how++)
        sow(cursor_of((uint8_t[]){how, 0, 1, 2, 0, 64, 200, 3}, 8));
}

/* A position in the trails is written as it was read. */
static bool run_position(struct cursor input)
{
    const bool is_backwards = starts_with(input, LITERAL("b"));
    _auto_position_ struct trail_position first = {.is_backwards = is_backwards}, second = first;
    _auto_buffer_ struct buffer once = {0}, twice = {0};

    if (!position_parse(input, &first))
        return false;
    position_format(&first, &once);
    require(position_parse(buffer_cursor(&once), &second) && second.floor == first.floor);
    position_format(&second, &twice);
    require(same_bytes(buffer_cursor(&once), buffer_cursor(&twice)) &&
            !strpbrk(buffer_text(&once), "\r\n &"));
    return true;
}

static void sow_position(void)
{
    sow(LITERAL("a1.5_aaaaaa.9.7_bb2345.0.5"));
    sow(LITERAL("b1.253402300799999_aaaaaa.9223372036854775806.0"));
}

FUZZ_TARGET(gateway, 600, {'m', run_merge, sow_merge}, {'p', run_pages, sow_pages},
            {'t', run_position, sow_position})
