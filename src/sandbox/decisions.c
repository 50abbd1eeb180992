#include "sandbox/decisions.h"

#include "audit/flood.h"
#include "base/memory.h"
#include "base/text.h"
#include "sandbox/egress_client.h"
#include "sandbox/teams.h"
#include "store/store.h"

#define RECENT_MAX 32
#define EXPLAINED_MAX 4
#define EXPLAIN_WITHIN_MS 2000

static bool read_decision(json_t *decision, struct decision_row *ret, enum cause *ret_cause)
{
    json_int_t port, count, first_ms, last_ms;

    if (json_unpack(decision, "{ss ss sI ss ss sI sI sI}", "kind", &ret->kind, "host", &ret->host, "port",
                    &port, "cause", &ret->cause, "reason", &ret->reason, "count", &count, "first_ms",
                    &first_ms, "last_ms", &last_ms) < 0)
        return false;
    ret->port = (uint16_t)port;
    ret->count = (uint32_t)count;
    ret->first_ms = first_ms;
    ret->last_ms = last_ms;
    return cause_parse(ret->cause, ret_cause) && strlen(ret->host) < HOST_SIZE &&
           strlen(ret->kind) < sizeof "http" + 1 && strlen(ret->reason) < 4 * ERROR_MESSAGE_SIZE;
}

static void summarise(struct decision_row *row)
{
    row->host = OTHER_HOSTS;
    row->port = 0;
    row->cause = cause_name(*row->cause ? CAUSE_UNSUPPORTED : CAUSE_NONE);
    row->reason = OTHER_HOSTS_REASON;
}

static void remember(struct sandbox *sandbox, json_t *decision)
{
    if (!sandbox->recent_denials)
        sandbox->recent_denials = json_array();
    json_array_append(sandbox->recent_denials, decision);
    if (json_array_size(sandbox->recent_denials) > RECENT_MAX)
        json_array_remove(sandbox->recent_denials, 0);
}

static const char *type_of(const struct decision_row *row, enum cause cause)
{
    if (cause == CAUSE_NONE)
        return strstr(row->reason, WITH_SECRET) ? "secret.use" : "network.allowed";
    return cause == CAUSE_UNREACHABLE ? "network.failed"
           : cause == CAUSE_LIMIT     ? "limit.network"
                                      : "network.denied";
}

static void audit(const struct traffic_report *report, const struct sandbox *sandbox,
                  const struct decision_row *row, enum cause cause)
{
    if (!team_find(report->team))
        return;
    audit_record_within_rate(
        (struct audit_event){.team = report->team,
                             .type = type_of(row, cause),
                             .sandbox = report->sandbox_id,
                             .key = sandbox && *sandbox->options.key ? sandbox->options.key : NULL,
                             .actor = "egress",
                             .data = json_pack("{ss ss sI ss ss sI so}", "kind", row->kind, "host", row->host,
                                               "port", (json_int_t)row->port, "cause", row->cause, "reason",
                                               row->reason, "count", (json_int_t)row->count, "first_at",
                                               json_time(row->first_ms))},
        row->count);
}

void decisions_take_report(json_t *message)
{
    struct traffic_report report = {.summarise = summarise};
    json_t *decisions, *decision;
    struct error err;
    json_int_t sent;
    size_t i;

    if (json_unpack(message, "{ss ss sI so}", "id", &report.sandbox_id, "team", &report.team, "sent", &sent,
                    "decisions", &decisions) < 0)
        return;

    _auto_sandbox_ struct sandbox *sandbox = registry_find(report.sandbox_id);
    _auto_free_ struct decision_row *rows = xcalloc(json_array_size(decisions) + 1, sizeof *rows);
    json_array_foreach (decisions, i, decision) {
        enum cause cause;

        if (!read_decision(decision, &rows[report.count], &cause))
            continue;
        audit(&report, sandbox, &rows[report.count++], cause);
        if (sandbox && cause != CAUSE_NONE && cause != CAUSE_UNSUPPORTED)
            remember(sandbox, decision);
    }
    if (sandbox)
        sandbox->sent_bytes = MAX_OF(sandbox->sent_bytes, sent);
    report.decisions = rows;
    report.sent_bytes = sent;
    if (store_add_traffic(&report, &err) < 0)
        log_error("cannot store the network decisions of %s: %s", report.sandbox_id, err.message);
}

void decisions_explain_since(struct sandbox *sandbox, int64_t unix_ms, const char *line_end,
                             struct buffer *out)
{
    _auto_(fiber_restore_deadline) int64_t outer =
        fiber_set_deadline(clock_monotonic_ms() + EXPLAIN_WITHIN_MS);
    _auto_json_ json_t *reasons = json_object();
    json_t *decision, *reason;
    struct error ignored;
    const char *host;
    size_t i, count = 0;

    egress_sync(sandbox->id, &ignored);
    /* A connection's reason knows the port, so it wins over that of the lookup before it. */
    json_array_foreach (sandbox->recent_denials, i, decision) {
        host = json_string_value(json_object_get(decision, "host"));
        if (json_integer_value(json_object_get(decision, "last_ms")) >= unix_ms &&
            (!json_object_get(reasons, host) || json_integer_value(json_object_get(decision, "port")) != 0))
            json_object_set(reasons, host, json_object_get(decision, "reason"));
    }
    json_object_foreach (reasons, host, reason) {
        buffer_add_text(out, "hutch: ");
        if (++count > EXPLAINED_MAX)
            buffer_printf(out, "\"hutch net %s\" shows more", sandbox->id);
        else
            text_add_printable(out, cursor_of_string(json_string_value(reason)));
        buffer_add_text(out, line_end);
        if (count > EXPLAINED_MAX)
            break;
    }
}
