#include "cluster/status.h"

#include "base/log.h"
#include "base/text.h"
#include "cluster/link.h"
#include "fleet/headers.h"

#include <inttypes.h>

#define EVERY_MS 1000
#define AGAIN_MS 200
#define ANSWER_MS 4000
/* Longer than a guest can stall a node's api. */
#define LOST_AFTER_MS 8000
#define LINK_IDLE_MS 30000
/* More than a node holds of anything, and little enough for a sum of Kubernetes' most nodes. */
#define AMOUNT_MAX (1LL << 50)

static int64_t newest;
/* By team, the sum of what nodes have reported. */
static json_t *held;

int64_t amount_reported(const json_t *number)
{
    return MIN_OF(MAX_OF(json_integer_value(number), 0), AMOUNT_MAX);
}

void amounts_add(json_t *sum, const json_t *amounts, int sign)
{
    for (size_t i = 0; i < json_array_size(amounts); i++) {
        if (i == json_array_size(sum))
            json_array_append_new(sum, json_integer(0));

        json_t *total = json_array_get(sum, i);
        json_integer_set(total,
                         json_integer_value(total) + sign * amount_reported(json_array_get(amounts, i)));
    }
}

static void add_teams(json_t *sums, const struct node *node, int sign)
{
    const char *team;
    json_t *amounts;

    json_object_foreach (json_object_get(node->status, "teams"), team, amounts) {
        if (!json_object_get(sums, team))
            json_object_set_new(sums, team, json_array());
        amounts_add(json_object_get(sums, team), amounts, sign);
    }
}

/* Takes the reference, which may be NULL. */
static void set_status(struct node *node, json_t *status)
{
    add_teams(held, node, -1);
    json_decref(node->status);
    node->status = status;
    add_teams(held, node, 1);
}

static int ask(struct node *node, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(ANSWER_MS);
    int64_t asked_at_ms = clock_monotonic_ms(), placed = node->placed;
    _auto_answer_ struct answer answer = {0};
    json_t *elsewhere = json_deep_copy(held);

    add_teams(elsewhere, node, -1);
    if (node_call(
            node, "POST", "status",
            json_pack("{so ss}", "elsewhere", elsewhere, "digest", json_get_text(node->status, "digest")),
            &answer) < 0)
        return (*err = answer.failure).code;
    /* Kubernetes may have given the address of a pod that is gone to another. */
    if (!text_equal(json_get_text(answer.json, "node"), node->name))
        return error_set(err, -EHOSTUNREACH, "node %.100s answers at the address of node %.100s",
                         json_get_text(answer.json, "node"), node->name);
    if (json_object_get(answer.json, "holdings")) {
        json_decref(node->holdings);
        node->holdings = json_incref(json_object_get(answer.json, "holdings"));
    }
    set_status(node, json_incref(answer.json));
    node->asked_at_ms = asked_at_ms;
    node->placed -= placed;
    return 0;
}

static void keep_asking(void *argument)
{
    struct node *node = argument;

    for (node->heard_at_ms = clock_monotonic_ms(); node->port;) {
        struct error err = {0};
        bool answers = ask(node, &err) == 0;

        if (answers != node->answers || (!answers && !node->trouble.code))
            log_write(answers ? LOG_LEVEL_INFO : LOG_LEVEL_WARN, answers ? "node %s answers" : "%s",
                      answers ? node->name : err.message);
        node->answers = answers;
        node->trouble = err;
        node->heard_at_ms = answers ? clock_monotonic_ms() : node->heard_at_ms;

        bool is_lost = clock_monotonic_ms() - node->heard_at_ms >= LOST_AFTER_MS;
        if (is_lost && !node->is_lost)
            links_cut(node);
        node->is_lost = is_lost;
        links_trim(node, answers ? LINK_IDLE_MS : 0);
        fiber_sleep(is_lost || (answers && json_is_true(json_object_get(node->status, "can_create")))
                        ? EVERY_MS
                        : AGAIN_MS);
    }
    if (!node_is_expected(node) || node_by_name(node->name) != node)
        set_status(node, NULL);
    node->is_polled = node->answers = false;
}

void status_forget(struct node *node)
{
    set_status(node, NULL);
}

void status_follow(struct node *node)
{
    if (node->is_polled || !node->port)
        return;
    node->is_polled = true;
    fiber_spawn(keep_asking, node);
}

/*
 * Revisions go back when etcd is restored. A silent node's still counts, or one that is behind would serve
 * once all the others are away. So does what a node holds, while its next pod is awaited.
 */
static void keep_up_to_date(void *unused)
{
    while (fiber_sleep(EVERY_MS) == 0) {
        int64_t highest = -1;

        list_for_each (struct node, node, &nodes, link) {
            if (node_is_expected(node))
                highest = MAX_OF(highest, node->newest);
            else
                set_status(node, NULL);
        }
        newest = highest < 0 ? newest : highest;
    }
}

void status_open(void)
{
    held = json_object();
    fiber_spawn(keep_up_to_date, NULL);
}

int64_t revision_newest(void)
{
    return newest;
}

void revision_add_field(struct buffer *fields)
{
    buffer_add_string(fields, HEADER_REVISION);
    buffer_printf_string(fields, "%" PRId64, newest);
}

int64_t revision_note(struct node *node, const struct http_head *reply)
{
    uint64_t revision;

    if (!text_to_u64(cursor_of_string(http_header(reply, HEADER_REVISION) ?: ""), &revision) ||
        revision > INT64_MAX)
        return 0;
    node->newest = (int64_t)revision;
    newest = MAX_OF(newest, node->newest);
    return node->newest;
}
