/* Passing a call on to a node. */
#include "http/relay.h"
#include "base/memory.h"
#include "base/text.h"
#include "cluster/call.h"
#include "cluster/handlers.h"
#include "cluster/status.h"
#include "fleet/headers.h"

#define SPREAD_MS 3000
#define USE_MS 5000
#define TURN_MS 3000
#define NODES_TRIED_MAX 8

struct attempt {
    struct call *call;
    struct node *node;
    unsigned unwanted;
    char team_near_quota[32];
};

/* One call at a time may grow a team that is near a quota. */
struct team_turn {
    struct list link;
    struct lock lock;
    char team[32];
};

static struct lock *turn_of(const char *team)
{
    static struct list turns = LIST_INIT(turns);

    list_for_each (struct team_turn, turn, &turns, link)
        if (text_equal(turn->team, team))
            return &turn->lock;

    struct team_turn *turn = xcalloc(1, sizeof *turn);
    text_copy(turn->team, sizeof turn->team, team);
    waiters_init(&turn->lock.released);
    list_append(&turns, &turn->link);
    return &turn->lock;
}

/* A change of keys or rules is acknowledged once every node that answers has it, whichever gateway is asked
 * next. */
static void spread(int64_t revision)
{
    static int64_t spread_revision;
    _auto_gathering_ struct gathering gathering = {0};
    _auto_choice_ struct choice behind = {0};

    if (revision == spread_revision)
        return;
    list_for_each (struct node, node, &nodes, link)
        if (node->answers && node->newest < revision)
            choice_add(&behind, node, 0);
    gather(&behind, &(struct question){.method = "POST", .target = NODE_ROUTE "/catch-up"}, SPREAD_MS,
           &gathering);
    spread_revision = revision;
}

static enum setback setback_in(const struct http_head *reply)
{
    int status = reply->status;

    return http_header(reply, HEADER_MOVING)                 ? SETBACK_MOVING
           : http_header(reply, HEADER_UNKNOWN)              ? SETBACK_UNKNOWN
           : http_header(reply, HEADER_FINAL)                ? 0
           : status == 503                                   ? SETBACK_AWAY
           : status == 429 || status == 500 || status == 507 ? SETBACK_NO_ROOM
           : status == 404                                   ? SETBACK_NOT_FOUND
                                                             : 0;
}

static bool wants_reply(const struct http_head *reply, void *argument)
{
    struct attempt *attempt = argument;
    struct call *call = attempt->call;
    int64_t revision = revision_note(attempt->node, reply);

    if (call->is_repeatable) {
        text_copy(attempt->team_near_quota, sizeof attempt->team_near_quota,
                  http_header(reply, HEADER_NEEDS_USE) ?: "");
        call->setback = setback_in(reply) & attempt->unwanted;
        /* A kill of one that has ended is not asked twice. */
        if (call->setback == SETBACK_UNKNOWN &&
            !sandbox_may_be_elsewhere(buffer_text(&call->id), attempt->node))
            call->setback = 0;
        call->refusal_status = reply->status;
        if (call->setback || *attempt->team_near_quota)
            return false;
    }
    if (revision && !method_matches("GET", call->http->request.method))
        spread(revision);
    if (reply->status / 100 == 2 && call->before_success)
        call->before_success(call, attempt->node);
    /* Anybody may visit a port. */
    if (call->port == 0 || call->port == ENVD_PORT)
        http_reply_add_header(call->http, HEADER_NODE, attempt->node->name);
    return true;
}

static bool is_for_client(const struct http_field *field, void *unused)
{
    return !text_after_nocase(field->name, FLEET_HEADER_PREFIX);
}

static int try_once(struct attempt *attempt, const char *elsewhere, struct error *err)
{
    struct call *call = attempt->call;
    _auto_buffer_ struct buffer own_fields = {0};
    _auto_link_ struct link *link = NULL;

    call->setback = 0;
    *attempt->team_near_quota = '\0';
    if (link_take(attempt->node, &link, err) < 0) {
        call->setback = err->code == -ECANCELED ? 0 : SETBACK_UNREACHED;
        return err->code;
    }
    buffer_add_cursor(&own_fields, buffer_cursor(&call->fields));
    revision_add_field(&own_fields);
    if (elsewhere)
        http_add_field(&own_fields, HEADER_ELSEWHERE, elsewhere);

    int r = http_relay(call->http,
                       &(struct http_relay){.upstream = link->stream,
                                            .kept_reader = &link->reader,
                                            .ret_is_reusable = &link->is_reusable,
                                            .roomy = true,
                                            .host = http_header(&call->http->request, "Host") ?: "localhost",
                                            .own_fields = buffer_cursor(&own_fields),
                                            .body_start = buffer_cursor(&call->body),
                                            .wants_reply = wants_reply,
                                            .allow_reply_field = is_for_client,
                                            .argument = attempt},
                       err);
    if (r < 0 && r != -EAGAIN && r != -ECANCELED && !call->http->status)
        call->setback = SETBACK_BROKEN;
    return r;
}

static json_t *last_reported(const struct node *node, const char *team)
{
    return json_object_get(json_object_get(node->status, "teams"), team);
}

static void sum_elsewhere(const char *team, const struct node *here, struct buffer *out)
{
    _auto_free_ char *target = xasprintf(NODE_ROUTE "/use/%s", team);
    _auto_gathering_ struct gathering gathering = {0};
    _auto_choice_ struct choice asked = {0};
    _auto_json_ json_t *sum = json_array();

    list_for_each (struct node, node, &nodes, link) {
        if (node != here && node->answers)
            choice_add(&asked, node, 0);
        else if (node != here)
            amounts_add(sum, last_reported(node, team), 1);
    }
    gather(&asked, &(struct question){.method = "GET", .target = target}, USE_MS, &gathering);
    for_each_answer (answer, &gathering)
        amounts_add(sum, answer->failure.code == 0 ? answer->json : last_reported(answer->node, team), 1);
    json_write(out, sum);
}

/* A node counts a sandbox before it does what takes long, such as a pull. */
static void end_turn_in_time(void *turn)
{
    if (fiber_sleep(TURN_MS) == 0)
        lock_release(turn);
}

int call_relay(struct call *call, struct node *node, unsigned unwanted, struct error *err)
{
    struct attempt attempt = {.call = call, .node = node, .unwanted = unwanted};
    int r = try_once(&attempt, NULL, err);

    if (*attempt.team_near_quota) {
        _auto_lock_ struct lock *turn = lock_take(turn_of(attempt.team_near_quota));
        _auto_buffer_ struct buffer elsewhere = {0};
        struct task timer = {0};

        sum_elsewhere(attempt.team_near_quota, node, &elsewhere);
        if (call->may_take_long)
            lock_release(&turn);
        task_start(&timer, end_turn_in_time, (void *)&turn);
        r = try_once(&attempt, buffer_text(&elsewhere), err);
        task_stop(&timer);
    }
    if (call->setback & (SETBACK_UNREACHED | SETBACK_BROKEN)) {
        error_prepend(err, "node %s does not answer", node->name);
        return err->code = -EHOSTUNREACH;
    }
    if (call->setback)
        return error_set(err, call->setback == SETBACK_NO_ROOM ? -EUSERS : -EHOSTUNREACH,
                         "node %s answers %d", node->name, call->refusal_status);
    return r;
}

int call_relay_to_first(struct call *call, const struct choice *choice, unsigned unwanted, struct error *err)
{
    size_t count = MIN_OF(choice->count, (size_t)NODES_TRIED_MAX);
    struct node *refuser = NULL;
    int r = fleet_has_no_node(err);

    for (size_t i = 0; i < count; i++) {
        struct node *node = choice->items[i].node;

        r = call_relay(call, node, i + 1 < count ? unwanted : 0, err);
        if (!(call->setback & (unwanted | SETBACK_UNREACHED)) ||
            (call->setback == SETBACK_BROKEN && !call->is_repeatable))
            return r;
        if (!(call->setback & (SETBACK_UNREACHED | SETBACK_BROKEN)))
            refuser = node;
    }
    /* A refusal says more than the silence of those after it. */
    return refuser ? call_relay(call, refuser, 0, err) : r;
}

int call_relay_home(struct call *call, struct error *err)
{
    if (call_find_team(call, err) < 0)
        return err->code;

    /* A signed upload has no key. */
    _auto_choice_ struct choice choice = choice_of_home(*call->team ? call->team : query_get(&call->query, "team") ?: "");
    return call_relay_to_first(
        call, &choice, method_matches("GET", call->http->request.method) ? SETBACK_AWAY | SETBACK_BROKEN : 0,
        err);
}
