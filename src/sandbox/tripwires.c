#include "sandbox/tripwires.h"

#include "audit/flood.h"
#include "base/memory.h"
#include "base/text.h"
#include "sandbox/audited.h"
#include "sandbox/body.h"
#include "sandbox/egress_client.h"
#include "sandbox/endings.h"
#include "sandbox/fence.h"
#include "sandbox/journal.h"
#include "sandbox/lifecycle.h"
#include "sandbox/metrics.h"
#include "sandbox/network.h"
#include "sandbox/oversight.h"

#define SWEEP_MS 500
#define LOOKS_IN_A_WINDOW 4
#define LOOK_EVERY_MS_MAX 30000LL

/* Its timer does the pausing, as after a crash, and tries again if that fails. */
static void freeze(void *argument)
{
    _auto_sandbox_ struct sandbox *sandbox = argument;
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    struct error err;

    if (oversight_store(sandbox, &err) < 0)
        log_error("a restart would release sandbox %s: %s", sandbox->id, err.message);
    if (sandbox->state != SANDBOX_GONE)
        sandbox_plan(sandbox);
    network_apply(sandbox, &err);
}

static void kill_now(void *argument)
{
    _auto_sandbox_ struct sandbox *sandbox = argument;
    struct error err;

    if (sandbox_kill_for(sandbox, "a tripwire killed it", &err) < 0 && err.code != -ENOENT)
        log_error("a tripwire cannot kill sandbox %s: %s", sandbox->id, err.message);
}

static bool is_operators(const char *rule)
{
    for (size_t i = 0; i < operators_rules()->count; i++)
        if (text_equal(operators_rules()->rules[i].text, rule))
            return true;
    return false;
}

static void trip(struct sandbox *sandbox, enum rule_action action, const char *rule, const char *cause)
{
    static const char *const types[] = {
        [RULE_ALERT] = "tripwire.alert", [RULE_FREEZE] = "tripwire.freeze", [RULE_KILL] = "tripwire.kill"};
    json_t *facts = json_pack("{so so}", "rule", json_text(rule), "cause", json_text(cause));

    log_warn("sandbox %s of team %s set off the tripwire \"%s\": %s", sandbox->id, sandbox->team, rule,
             cause);
    journal_add(sandbox, LOG_LEVEL_WARN, types[action], "server", "set off the tripwire \"%s\": %s", rule,
                cause);
    if (action == RULE_FREEZE && !sandbox->options.tripwire) {
        sandbox->options.tripwire = json_copy(facts);
        json_object_update_new(
            sandbox->options.tripwire,
            json_pack("{so sb}", "at", json_time(clock_unix_ms()), "isOwn", !is_operators(rule)));
        fiber_spawn(freeze, sandbox_ref(sandbox));
    } else if (action == RULE_KILL && !sandbox->options.tripwire) {
        _auto_free_ char *why = xasprintf("the tripwire \"%.200s\" killed it", rule);

        ending_record(sandbox->team, sandbox->id, why);
        fiber_spawn(kill_now, sandbox_ref(sandbox));
    }
    audit_record_within_rate(sandbox_event(sandbox, types[action], "server", facts), 1);
}

void tripwires_take_trip(const json_t *message)
{
    _auto_sandbox_ struct sandbox *sandbox = registry_find_even_starting(json_get_text(message, "id"));
    enum rule_action action;

    if (sandbox && rule_action_parse(json_get_text(message, "action"), &action) && action >= RULE_ALERT)
        trip(sandbox, action, json_get_text(message, "rule"), json_get_text(message, "cause"));
}

void tripwires_note_quota(const char *team, struct sandbox *sandbox, const char *quota, double before,
                          double after)
{
    static const struct rulebook none;

    rulebooks_for_each (rule, (sandbox ? rules_of(sandbox) : (struct rulebooks){{operators_rules(), &none}}),
                        TOPIC_QUOTA) {
        _auto_free_ char *cause =
            xasprintf("team %s holds %.0f%% of its quota for %s", team, after * 100, quota);
        double mark = (double)rule->amount / 100 - 1e-9;

        if (after < mark || (sandbox && sandbox->options.tripwire) ||
            (before >= mark && !(sandbox && rule->action != RULE_ALERT)))
            continue;
        if (sandbox) {
            trip(sandbox, rule->action, rule->text, cause);
            continue;
        }
        log_warn("the tripwire \"%s\" was set off: %s", rule->text, cause);
        audit_record_within_rate(
            (struct audit_event){.team = team,
                                 .type = "tripwire.alert",
                                 .actor = "server",
                                 .data = json_pack("{ss ss}", "rule", rule->text, "cause", cause)},
            1);
    }
}

/* NEVER if no tripwire watches its CPU. */
static int64_t look_every_ms(const struct sandbox *sandbox)
{
    int64_t least_ms = NEVER;

    rulebooks_for_each (rule, rules_of(sandbox), TOPIC_CPU)
        least_ms = MIN_OF(least_ms,
                          MIN_OF((int64_t)rule->window_ms / LOOKS_IN_A_WINDOW, (int64_t)LOOK_EVERY_MS_MAX));
    return least_ms;
}

static void judge_cpu(struct sandbox *sandbox, uint64_t cpu_ns, int64_t now_ms)
{
    struct cpu_watch *watch = &sandbox->cpu_watch;
    _auto_json_ json_t *was_busy_since = watch->busy_since;
    double percent =
        !watch->looked_at_ms || now_ms - watch->looked_at_ms > 2 * LOOK_EVERY_MS_MAX || cpu_ns < watch->cpu_ns
            ? 0
            : (double)(cpu_ns - watch->cpu_ns) / 10 / (double)MAX_OF(1, now_ms - watch->looked_at_ms) /
                  (double)sandbox->options.limits.millicpus;

    watch->busy_since = json_object();
    rulebooks_for_each (rule, rules_of(sandbox), TOPIC_CPU) {
        int64_t since_ms = json_get_integer(was_busy_since, rule->text) ?: watch->looked_at_ms;

        /* The kernel hands out a limit in slices, so a look never finds all of it used. */
        if (percent < MIN_OF((double)rule->amount, 90.0))
            continue;
        if (now_ms - since_ms < (int64_t)rule->window_ms) {
            json_object_set_new(watch->busy_since, rule->text, json_integer(since_ms));
            continue;
        }

        _auto_free_ char *cause = xasprintf("it has used %.0f%% of its CPU for %lld s",
                                            MIN_OF(percent, 100.0), (long long)(now_ms - since_ms) / 1000);
        trip(sandbox, rule->action, rule->text, cause);
    }
    watch->looked_at_ms = now_ms;
    watch->cpu_ns = cpu_ns;
}

static void look_at_cpu(const char *id)
{
    _auto_sandbox_ struct sandbox *sandbox = registry_find(id);
    struct usage usage;
    struct error err;

    /* One that has tripped runs on until its freeze is stored. */
    if (sandbox && sandbox->state == SANDBOX_RUNNING && metrics_measure(sandbox, &usage, &err) == 0 &&
        sandbox->state == SANDBOX_RUNNING && !sandbox->options.tripwire)
        judge_cpu(sandbox, usage.cpu_ns, clock_monotonic_ms());
}

static void watch_cpus(void *unused)
{
    while (fiber_sleep(SWEEP_MS) == 0) {
        _auto_buffer_ struct buffer due = {0};
        int64_t now_ms = clock_monotonic_ms();
        const char *id;

        if (!some_rule_watches_cpu())
            continue;
        list_for_each (struct sandbox, sandbox, &sandboxes, by_age) {
            if (sandbox->state != SANDBOX_RUNNING)
                sandbox->cpu_watch.looked_at_ms = 0;
            else if (now_ms - sandbox->cpu_watch.looked_at_ms >= look_every_ms(sandbox))
                buffer_add_string(&due, sandbox->id);
        }
        for (struct cursor rest = buffer_cursor(&due); cursor_string(&rest, &id);)
            look_at_cpu(id);
    }
}

void tripwires_open(void)
{
    fiber_spawn(watch_cpus, NULL);
}

int check_not_frozen_by_tripwire(const struct sandbox *sandbox, struct error *err)
{
    if (!sandbox->options.tripwire)
        return 0;
    return error_set(err, -EACCES,
                     "sandbox \"%s\" is frozen for inspection by the tripwire \"%.200s\": a key with the "
                     "scope approve can run \"hutch release %s\"",
                     sandbox->id, json_get_text(sandbox->options.tripwire, "rule"), sandbox->id);
}

int sandbox_release(struct sandbox *sandbox, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);

    /* Its parcel may have left with the tripwire in it. */
    if (check_sandbox_is_here(sandbox, err) < 0)
        return err->code;

    _auto_json_ json_t *tripwire = take_pointer(&sandbox->options.tripwire);
    if (!tripwire)
        return error_set(err, -EALREADY, "sandbox \"%s\" is not frozen by a tripwire", sandbox->id);
    if (oversight_store(sandbox, err) < 0) {
        sandbox->options.tripwire = take_pointer(&tripwire);
        return err->code;
    }
    egress_send(json_pack("{ss ss}", "op", "release", "id", sandbox->id), NULL);
    sandbox_plan(sandbox);
    return 0;
}
