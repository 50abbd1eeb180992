#include "egress/report.h"

#include "base/memory.h"
#include "base/text.h"
#include "egress/tripwires.h"

#include <event2/event.h>
#include <stdarg.h>
#include <stdio.h>

#define REPORT_AFTER_MS 250
#define UNREPORTED_MAX 512
#define BACKLOG_SIZE_MAX (8 * MIB)

bool verdict_set(struct verdict *verdict, enum cause cause, const char *format, ...)
{
    va_list arguments;

    verdict->cause = cause;
    va_start(arguments, format);
    vsnprintf(verdict->reason, sizeof verdict->reason, format, arguments);
    va_end(arguments);
    return cause == CAUSE_NONE;
}

const char *attempt_host(const struct attempt *attempt, char storage[IP_TEXT_SIZE])
{
    return attempt->name ?: ip_format(&attempt->ip, storage);
}

static const char *allowed_by(const struct tenant *tenant, const struct attempt *attempt)
{
    const struct policy *policy = &tenant->policy;

    if (tenant_judge(tenant, attempt, NULL, false) == CAUSE_UNAPPROVED)
        return "an approval";
    if (hosts_match(&policy->allowed, attempt))
        return "allowOut";
    return !hosts_match(&policy->fallback, attempt) && policy->takes_default ? "the operator's rules"
                                                                             : policy->fallback_name;
}

bool verdict_by_rule(struct verdict *verdict, const struct tenant *tenant, const char *what,
                     const struct rule *rule)
{
    if (tenant->is_stopped || !rule)
        return verdict_set(verdict, CAUSE_RULE, "a tripwire has stopped the sandbox's traffic");
    return verdict_set(verdict, CAUSE_RULE, "%.250s is denied by the rule \"%.200s\"", what, rule->text);
}

bool verdict_explain(struct verdict *verdict, const struct tenant *tenant, const struct attempt *attempt,
                     enum cause cause)
{
    char number[IP_TEXT_SIZE], entry[AUTHORITY_SIZE];
    const char *host = attempt_host(attempt, number);
    const struct preset *preset;

    if (cause == CAUSE_NONE)
        return verdict_set(verdict, cause, "by %s", allowed_by(tenant, attempt));

    entry_for(host, attempt->port, entry);
    if (cause == CAUSE_RULE)
        return verdict_by_rule(verdict, tenant, entry, judge_host(tenant_rulebooks(tenant), attempt, NULL));
    if (cause == CAUSE_UNAPPROVED)
        return verdict_set(verdict, cause, "%s takes an approval: connect to it, and see \"hutch approvals\"",
                           entry);
    if (tenant->policy.role == ROLE_PULL && cause == CAUSE_PRIVATE)
        return verdict_set(verdict, cause,
                           "%s is a private address or the server's own: its operator can list it in "
                           "egress.allow_private, or if it has no trusted TLS in registry.insecure",
                           entry);
    if (tenant->policy.role == ROLE_BUILD && cause != CAUSE_PRIVATE && cause != CAUSE_CEILING)
        return verdict_set(verdict, cause,
                           "%s is %s in builds: the server's operator can add %s to build.egress", entry,
                           cause == CAUSE_READ_ONLY ? "open only for reading" : "not allowed", entry);
    switch (cause) {
    case CAUSE_READ_ONLY:
        return verdict_set(verdict, cause,
                           "%s is open only for reading: to write there, run \"hutch allow %s %s\"", entry,
                           tenant->id, entry);
    case CAUSE_DENY_OUT:
        return verdict_set(verdict, cause, "%s is in denyOut: to reach it, run \"hutch allow %s %s\"", entry,
                           tenant->id, entry);
    case CAUSE_CEILING:
        return verdict_set(verdict, cause,
                           "%s is beyond the server's egress.ceiling: only its operator can allow it", entry);
    case CAUSE_PRIVATE:
        return verdict_set(
            verdict, cause,
            "%s is a private address or the server's own: its operator can list %s in egress.allow_private",
            entry, host);
    default:
        preset = bounds_package_preset(&tenant->egress->bounds, attempt);
        return verdict_set(verdict, cause,
                           "%s is not allowed: run \"hutch allow %s %s\", or create the sandbox with %s in "
                           "allowOut, as \"hutch run --allow %s\" does",
                           entry, tenant->id, preset ? preset->reference : entry,
                           preset ? preset->reference : "it", preset ? preset->reference : entry);
    }
}

void report_flush(struct tenant *tenant)
{
    json_t *decisions = json_array(), *decision;
    const char *key;

    json_object_foreach (tenant->unreported, key, decision)
        json_array_append(decisions, decision);
    json_decref(take_pointer(&tenant->unreported));
    if (tenant->policy.role != ROLE_PULL &&
        (json_array_size(decisions) > 0 || tenant->sent != tenant->sent_reported))
        egress_link_send(&tenant->egress->link,
                         json_pack("{ss ss ss sI sO}", "op", "report", "id", tenant->id, "team", tenant->team,
                                   "sent", (json_int_t)tenant->sent, "decisions", decisions),
                         NULL);
    json_decref(decisions);
    tenant->sent_reported = tenant->sent;
}

static void on_report_timer(evutil_socket_t fd, short what, void *argument)
{
    struct tenant *tenant = argument;

    if (tenant->egress->link.queued_bytes > BACKLOG_SIZE_MAX)
        report_soon(tenant);
    else
        report_flush(tenant);
}

void report_soon(struct tenant *tenant)
{
    if (!tenant->report_timer &&
        !(tenant->report_timer = evtimer_new(fiber_events(), on_report_timer, tenant)))
        abort();
    if (!evtimer_pending(tenant->report_timer, NULL))
        evtimer_add(tenant->report_timer, (&(struct timeval){0, REPORT_AFTER_MS * 1000L}));
}

static bool count(struct tenant *tenant, const char *kind, const char *host, uint16_t port, enum cause cause,
                  const char *reason, bool may_add)
{
    _auto_free_ char *key = xasprintf("%s %s %u %d %s", kind, host, port, cause, reason);
    json_t *decision = json_object_getn(tenant->unreported, key, strlen(key));
    json_int_t now_ms = clock_unix_ms();

    if (!decision && !may_add)
        return false;
    if (!decision) {
        decision = json_pack("{ss ss si ss so sI sI sI}", "kind", kind, "host", host, "port", port, "cause",
                             cause_name(cause), "reason", json_text(reason), "count", (json_int_t)0,
                             "first_ms", now_ms, "last_ms", now_ms);
        json_object_set_new_nocheck(tenant->unreported, key, decision);
    }
    json_integer_set(json_object_get(decision, "count"),
                     json_integer_value(json_object_get(decision, "count")) + 1);
    json_integer_set(json_object_get(decision, "last_ms"), now_ms);
    return true;
}

void report_decision(struct tenant *tenant, const char *kind, const struct attempt *attempt,
                     const struct verdict *verdict)
{
    char number[IP_TEXT_SIZE];

    if (tenant->is_gone || tenant->policy.role == ROLE_PULL)
        return;
    if (!tenant->unreported)
        tenant->unreported = json_object();
    if (!count(tenant, kind, attempt_host(attempt, number), attempt->port, verdict->cause, verdict->reason,
               json_object_size(tenant->unreported) < UNREPORTED_MAX))
        count(tenant, kind, OTHER_HOSTS, 0, verdict->cause == CAUSE_NONE ? CAUSE_NONE : CAUSE_UNSUPPORTED,
              OTHER_HOSTS_REASON, true);
    report_soon(tenant);
    tripwires_note_decision(tenant, kind, attempt, verdict->cause);
}
