#include "audit/tally.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

const int64_t latency_bounds_ms[LATENCY_BOUNDS] = {5,   10,   25,   50,   100,   250,
                                                   500, 1000, 2500, 5000, 10000, 30000};
const char *const run_kinds[RUN_KINDS] = {"command", "terminal", "cell"};
const char *const run_outcomes[RUN_OUTCOMES] = {"ok", "failed", "unknown"};
const char *const decision_kinds[DECISION_KINDS] = {"allowed", "denied", "failed", "limited"};

static const char *const run_types[RUN_KINDS][2] = {
    {"process.start", "process.end"}, {"terminal.start", "terminal.end"}, {"cell.execute", "cell.end"}};
static const char *const decision_types[DECISION_KINDS] = {"network.allowed", "network.denied",
                                                           "network.failed", "limit.network"};
/* These start at 0, since an alert on a counter's increase misses the one with which the counter appears. */
static const char *const alarming_types[] = {
    "access.denied",  "approval.request", "audit.flood",   "audit.gap",      "exec.gap",
    "export.drop",    "limit.memory",     "limit.request", "network.denied", "rule.deny",
    "tripwire.alert", "tripwire.freeze",  "tripwire.kill"};

static struct list tallies = LIST_INIT(tallies);

struct tally *tally_of(const char *team)
{
    list_for_each (struct tally, tally, &tallies, link)
        if (text_equal(tally->team, team))
            return tally;

    struct tally *tally = xmalloc(sizeof *tally);
    *tally = (struct tally){.team = xstrdup(team), .events = json_object()};
    for (size_t i = 0; i < ARRAY_SIZE(alarming_types); i++)
        json_object_set_new(tally->events, alarming_types[i], json_integer(0));
    list_append(&tallies, &tally->link);
    return tally;
}

static void count_create(struct tally *tally, const struct audit_event *event)
{
    enum isolation tier;

    if (json_object_get(event->data, "error")) {
        tally->failed_creates++;
        return;
    }
    if (!event->call || !isolation_parse(json_get_text(event->data, "tier"), &tier))
        return;

    struct latencies *latencies = &tally->creates[tier];
    int64_t took_ms = clock_monotonic_ms() - event->call->since_ms;
    latencies->count++;
    latencies->sum_ms += took_ms;
    for (size_t i = 0; i < LATENCY_BOUNDS; i++)
        latencies->within[i] += took_ms <= latency_bounds_ms[i];
}

static enum run_outcome outcome_of(const json_t *end)
{
    if (json_object_get(end, "error"))
        return RUN_UNKNOWN;
    return json_get_integer(end, "exit_code") != 0 || json_object_get(end, "signal") ||
                   json_get_integer(end, "status") >= 400
               ? RUN_FAILED
               : RUN_OK;
}

void tally_event(const struct audit_event *event)
{
    struct tally *tally = tally_of(event->team);
    json_t *count = json_object_get(tally->events, event->type);

    if (count)
        json_integer_set(count, json_integer_value(count) + 1);
    else
        json_object_set_new(tally->events, event->type, json_integer(1));
    if (text_equal(event->type, "sandbox.create"))
        count_create(tally, event);
    for (size_t i = 0; i < RUN_KINDS; i++) {
        tally->runs_started[i] += text_equal(event->type, run_types[i][0]);
        if (text_equal(event->type, run_types[i][1]))
            tally->runs_ended[i][outcome_of(event->data)]++;
    }
}

void tally_occurrences(const struct audit_event *event, int64_t count)
{
    const char *type = text_equal(event->type, "secret.use") ? "network.allowed" : event->type;

    for (size_t i = 0; i < DECISION_KINDS; i++)
        if (text_equal(type, decision_types[i]))
            tally_of(event->team)->decisions[i] += (uint64_t)count;
}
