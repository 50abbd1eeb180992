#include "egress/tripwires.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "egress/connection.h"

#include <inttypes.h>

#define ALERT_AGAIN_MS 10000

static json_t *state_of(struct tenant *tenant, const struct rule *rule)
{
    if (!tenant->tripwires)
        tenant->tripwires = json_object();
    if (!json_object_get(tenant->tripwires, rule->text))
        json_object_set_new(tenant->tripwires, rule->text, json_pack("{s{}}", "seen"));
    return json_object_get(tenant->tripwires, rule->text);
}

/* Takes `cause`. */
static void trip(struct tenant *tenant, const struct rule *rule, json_t *cause)
{
    json_t *state = state_of(tenant, rule);
    int64_t now_ms = clock_monotonic_ms();

    if (tenant->policy.role != ROLE_SANDBOX || tenant->is_stopped ||
        now_ms < json_get_integer(state, "quiet_until_ms")) {
        json_decref(cause);
        return;
    }
    /* So that the decisions that led here come first in the trail. */
    report_flush(tenant);
    egress_link_send(&tenant->egress->link,
                     json_pack("{ss ss ss ss so}", "op", "trip", "id", tenant->id, "action",
                               rule_action_name(rule->action), "rule", rule->text, "cause", cause),
                     NULL);
    if (rule->action == RULE_ALERT) {
        json_object_set_new(state, "quiet_until_ms", json_integer(now_ms + ALERT_AGAIN_MS));
        return;
    }
    tenant->is_stopped = true;
    connections_cut_all(tenant);
}

/* An object keeps the order of its keys, so the oldest is at the front. */
static bool is_burst(json_t *seen, const struct rule *rule, const char *key)
{
    int64_t now_ms = clock_monotonic_ms();

    json_object_del(seen, key);
    json_object_set_new(seen, key, json_integer(now_ms));
    for (void *oldest;
         (oldest = json_object_iter(seen)) &&
         json_integer_value(json_object_iter_value(oldest)) <= now_ms - (int64_t)rule->window_ms;)
        json_object_del(seen, json_object_iter_key(oldest));
    if (json_object_size(seen) < rule->amount)
        return false;
    json_object_clear(seen);
    return true;
}

void tripwires_note_decision(struct tenant *tenant, const char *kind, const struct attempt *attempt,
                             enum cause cause)
{
    static uint64_t serial;
    bool is_lookup = text_equal(kind, "dns");
    char number[IP_TEXT_SIZE];

    if (cause == CAUSE_NONE || cause > CAUSE_MISMATCH || tenant->is_stopped)
        return;
    rulebooks_for_each (rule, tenant_rulebooks(tenant),
                        is_lookup ? TOPIC_DENIED_NAMES : TOPIC_DENIED_CONNECTIONS) {
        _auto_free_ char *key = is_lookup ? xstrdup(attempt->name) : xasprintf("%" PRIu64, serial++);

        if (is_burst(json_object_get(state_of(tenant, rule), "seen"), rule, key))
            trip(tenant, rule,
                 json_sprintf("%" PRIu64 " %s were denied, the last for %s", rule->amount,
                              is_lookup ? "lookups" : "connections or requests",
                              attempt_host(attempt, number)));
    }
}

bool tripwires_note_sent(struct tenant *tenant, uint64_t before)
{
    char size[SIZE_TEXT_SIZE];

    rulebooks_for_each (rule, tenant_rulebooks(tenant), TOPIC_SENT)
        if (tenant->sent / rule->amount != before / rule->amount)
            trip(tenant, rule,
                 json_sprintf("it has sent %s",
                              units_format_size(tenant->sent / rule->amount * rule->amount, size)));
    return !tenant->is_stopped;
}

bool tripwires_scan(struct tenant *tenant, struct buffer *tail, const struct attempt *attempt,
                    struct cursor piece)
{
    _auto_buffer_ struct buffer found = {0};
    char number[IP_TEXT_SIZE];
    const char *text;

    if (tenant->canaries.longest > 0)
        canaries_find(&tenant->canaries, tail, piece, &found);
    for (struct cursor rest = buffer_cursor(&found); cursor_string(&rest, &text);)
        rulebooks_for_each (rule, tenant_rulebooks(tenant), TOPIC_CANARY)
            if (text_equal(rule->text, text))
                trip(tenant, rule,
                     json_sprintf("the canary %s was in %s %s", rule->word,
                                  attempt->port ? "traffic for" : "a lookup of",
                                  attempt_host(attempt, number)));
    return !tenant->is_stopped;
}
