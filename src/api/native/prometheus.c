/* The metrics: a team's for its keys, and all with the host's for the server's own. */
#include "api/native/exposition.h"
#include "api/native/handlers.h"
#include "audit/export/export.h"
#include "audit/tally.h"
#include "base/memory.h"
#include "base/text.h"
#include "sandbox/admission.h"
#include "sandbox/approvals.h"
#include "sandbox/teams.h"
#include "template/storage.h"

#include <stdio.h>

enum shown_state {
    SHOWN_STARTING,
    SHOWN_RUNNING,
    SHOWN_PAUSED,  /* in memory */
    SHOWN_ON_DISK, /* paused, with no processes */
    SHOWN_STATES
};

struct row {
    const char *name;
    const struct team *team;
    const struct tally *tally;
    struct consumption consumption;
    uint64_t sandboxes[ISOLATION_COUNT][SHOWN_STATES];
    uint64_t waiting_approvals;
};

struct scrape {
    struct exposition out;
    struct row *rows;
    size_t count;
};

static void scrape_free(struct scrape *scrape)
{
    exposition_free(&scrape->out);
    free(scrape->rows);
}

static enum shown_state shown_state(const struct sandbox *sandbox)
{
    return sandbox->state == SANDBOX_STARTING  ? SHOWN_STARTING
           : sandbox->state == SANDBOX_RUNNING ? SHOWN_RUNNING
           : sandbox->state == SANDBOX_FROZEN  ? SHOWN_PAUSED
                                               : SHOWN_ON_DISK;
}

static void add_row(struct scrape *scrape, const struct team *team)
{
    struct row row = {.name = team->name,
                      .team = team,
                      .tally = tally_of(team->name),
                      .consumption = team_consumption(team->name)};

    list_for_each (struct sandbox, sandbox, &sandboxes, by_age)
        if (text_equal(sandbox->team, team->name))
            row.sandboxes[sandbox->isolation][shown_state(sandbox)]++;
    list_for_each (struct approval, approval, &approvals, link)
        row.waiting_approvals += text_equal(approval->sandbox->team, team->name);
    scrape->rows = xrealloc(scrape->rows, (scrape->count + 1) * sizeof row);
    scrape->rows[scrape->count++] = row;
}

static void write_sandboxes(struct scrape *scrape)
{
    static const char *const states[SHOWN_STATES] = {"starting", "running", "paused", "on_disk"};

    exposition_begin(&scrape->out, "hutch_sandboxes", "gauge", "Sandboxes that exist now.");
    for (const struct row *row = scrape->rows; row < scrape->rows + scrape->count; row++)
        for (enum isolation tier = ISOLATION_CONTAINER; tier < ISOLATION_COUNT; tier++)
            for (size_t i = 0; i < SHOWN_STATES; i++)
                if (tier_is_available(this_server, tier) || row->sandboxes[tier][i] > 0)
                    exposition_add(
                        &scrape->out, "",
                        LABELS("team", row->name, "tier", isolation_name(tier), "state", states[i]),
                        (double)row->sandboxes[tier][i]);
}

static void write_latencies(struct exposition *out, const char *team, const char *tier,
                            const struct latencies *latencies)
{
    char bound[16];

    for (size_t i = 0; i < LATENCY_BOUNDS; i++) {
        snprintf(bound, sizeof bound, "%g", (double)latency_bounds_ms[i] / 1000);
        exposition_add(out, "_bucket", LABELS("team", team, "tier", tier, "le", bound),
                       (double)latencies->within[i]);
    }
    exposition_add(out, "_bucket", LABELS("team", team, "tier", tier, "le", "+Inf"),
                   (double)latencies->count);
    exposition_add(out, "_sum", LABELS("team", team, "tier", tier), (double)latencies->sum_ms / 1000);
    exposition_add(out, "_count", LABELS("team", team, "tier", tier), (double)latencies->count);
}

static void write_creates(struct scrape *scrape)
{
    struct exposition *out = &scrape->out;

    exposition_begin(out, "hutch_create_duration_seconds", "histogram",
                     "From the request to the running sandbox, for creates and forks that succeeded.");
    for (const struct row *row = scrape->rows; row < scrape->rows + scrape->count; row++)
        for (enum isolation tier = ISOLATION_CONTAINER; tier < ISOLATION_COUNT; tier++)
            if (tier_is_available(this_server, tier))
                write_latencies(out, row->name, isolation_name(tier), &row->tally->creates[tier]);

    exposition_begin(out, "hutch_create_failures_total", "counter",
                     "Creates that failed, other than for a quota or for room.");
    for (const struct row *row = scrape->rows; row < scrape->rows + scrape->count; row++)
        exposition_add(out, "", LABELS("team", row->name), (double)row->tally->failed_creates);
}

static void write_runs(struct scrape *scrape)
{
    struct exposition *out = &scrape->out;

    exposition_begin(out, "hutch_runs_started_total", "counter", "Commands, terminals and cells.");
    for (const struct row *row = scrape->rows; row < scrape->rows + scrape->count; row++)
        for (size_t i = 0; i < RUN_KINDS; i++)
            exposition_add(out, "", LABELS("team", row->name, "kind", run_kinds[i]),
                           (double)row->tally->runs_started[i]);

    exposition_begin(out, "hutch_runs_ended_total", "counter", "Their ends, as the guest reported them.");
    for (const struct row *row = scrape->rows; row < scrape->rows + scrape->count; row++)
        for (size_t i = 0; i < RUN_KINDS; i++)
            for (size_t j = 0; j < RUN_OUTCOMES; j++)
                exposition_add(out, "",
                               LABELS("team", row->name, "kind", run_kinds[i], "outcome", run_outcomes[j]),
                               (double)row->tally->runs_ended[i][j]);
}

static void write_events(struct scrape *scrape)
{
    struct exposition *out = &scrape->out;
    const char *type;
    json_t *count;

    exposition_begin(out, "hutch_network_decisions_total", "counter", "Lookups, connections and requests.");
    for (const struct row *row = scrape->rows; row < scrape->rows + scrape->count; row++)
        for (size_t i = 0; i < DECISION_KINDS; i++)
            exposition_add(out, "", LABELS("team", row->name, "decision", decision_kinds[i]),
                           (double)row->tally->decisions[i]);

    exposition_begin(out, "hutch_approvals_waiting", "gauge", "Actions that wait for a decision.");
    for (const struct row *row = scrape->rows; row < scrape->rows + scrape->count; row++)
        exposition_add(out, "", LABELS("team", row->name), (double)row->waiting_approvals);

    exposition_begin(out, "hutch_audit_events_total", "counter", "Events that went into the audit trail.");
    for (const struct row *row = scrape->rows; row < scrape->rows + scrape->count; row++)
        json_object_foreach (row->tally->events, type, count)
            exposition_add(out, "", LABELS("team", row->name, "type", type), json_number_value(count));
}

static void write_quotas(struct scrape *scrape)
{
    static const struct resource {
        enum quota quota;
        const char *name;
        double unit;
    } resources[] = {{QUOTA_SANDBOXES, "sandboxes", 1},
                     {QUOTA_MILLICPUS, "cpus", 1000},
                     {QUOTA_MEMORY, "memory_bytes", 1},
                     {QUOTA_DISK, "disk_bytes", 1},
                     {QUOTA_STORAGE, "storage_bytes", 1}};
    struct exposition *out = &scrape->out;

    exposition_begin(out, "hutch_quota_used", "gauge", "What the team holds, as its quotas count it.");
    for (const struct row *row = scrape->rows; row < scrape->rows + scrape->count; row++)
        for (const struct resource *it = resources; it < resources + ARRAY_SIZE(resources); it++) {
            uint64_t used =
                it->quota == QUOTA_STORAGE ? storage_used(row->name) : row->consumption.used[it->quota];

            exposition_add(out, "", LABELS("team", row->name, "resource", it->name), (double)used / it->unit);
        }

    exposition_begin(out, "hutch_quota_limit", "gauge", "The most that it may hold, where it has a quota.");
    for (const struct row *row = scrape->rows; row < scrape->rows + scrape->count; row++)
        for (const struct resource *it = resources; it < resources + ARRAY_SIZE(resources); it++)
            if (team_quota(row->team, it->quota))
                exposition_add(out, "", LABELS("team", row->name, "resource", it->name),
                               (double)team_quota(row->team, it->quota) / it->unit);

    exposition_begin(out, "hutch_sandbox_seconds_total", "counter", "The time that its sandboxes have run.");
    for (const struct row *row = scrape->rows; row < scrape->rows + scrape->count; row++)
        exposition_add(out, "", LABELS("team", row->name), row->team->totals.sandbox_seconds);
}

static void write_gauge(struct exposition *out, const char *family, const char *help, uint64_t value)
{
    exposition_begin(out, family, "gauge", help);
    exposition_add(out, "", NO_LABELS, (double)value);
}

static int write_host(struct exposition *out, struct error *err)
{
    const struct config *config = &this_server->config;
    const struct consumption all = team_consumption(NULL);
    struct host_memory memory;

    if (read_host_memory(&memory, err) < 0)
        return err->code;
    exposition_begin(out, "hutch_build_info", "gauge", "The server's version and default tier.");
    exposition_add(out, "",
                   LABELS("version", HUTCH_VERSION, "tier", isolation_name(config->default_isolation)), 1);
    write_gauge(out, "hutch_host_sandboxes", "Sandboxes that count against sandbox.max_count.",
                registry_count());
    write_gauge(out, "hutch_host_sandboxes_max", "The setting sandbox.max_count.", config->max_sandboxes);
    write_gauge(out, "hutch_host_memory_bytes", "All of the host's memory.", memory.total);
    write_gauge(out, "hutch_host_memory_available_bytes", "What the kernel says is available.",
                memory.available);
    write_gauge(out, "hutch_host_memory_reserve_bytes", "With less available, creates are refused.",
                config->memory_reserve);
    write_gauge(out, "hutch_host_memory_committed_bytes", "The limits of all sandboxes that have processes.",
                all.used[QUOTA_MEMORY]);
    return 0;
}

static int write_exports(struct exposition *out, struct error *err)
{
    static const char *const families[][3] = {
        {"hutch_export_up", "gauge", "0 while the receiver fails."},
        {"hutch_export_backlog_events", "gauge", "Events in the trail beyond the receiver's bookmarks."},
        {"hutch_export_lag_seconds", "gauge", "The age of the oldest of them."},
        {"hutch_export_sent_events_total", "counter", "Events that the receiver has taken."},
        {"hutch_export_failures_total", "counter", "Attempts that failed, and are made again."},
        {"hutch_export_dropped_events_total", "counter", "Events that it refused, or that expired first."},
    };
    struct export_standing standings[RECEIVERS_MAX];

    if (exports_measure(standings, err) < 0)
        return err->code;
    for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
        exposition_begin(out, families[i][0], families[i][1], families[i][2]);
        for (const struct export_standing *it = standings; it < standings + RECEIVERS_MAX; it++) {
            const double values[] = {!it->is_failing,  (double)it->backlog,  (double)it->lag_ms / 1000,
                                     (double)it->sent, (double)it->failures, (double)it->dropped};

            if (it->receiver)
                exposition_add(out, "", LABELS("receiver", it->receiver), values[i]);
        }
    }
    return 0;
}

int handle_prometheus(struct request *request, struct error *err)
{
    _auto_(scrape_free) struct scrape scrape = {0};
    bool sees_all = key_permits(request->key, MAY_OPERATE);

    teams_account_all();
    list_for_each (struct team, team, &teams, link)
        if (sees_all || text_equal(team->name, request->team))
            add_row(&scrape, team);
    write_sandboxes(&scrape);
    write_creates(&scrape);
    write_runs(&scrape);
    write_events(&scrape);
    write_quotas(&scrape);
    if (sees_all && (write_host(&scrape.out, err) < 0 || write_exports(&scrape.out, err) < 0))
        return err->code;
    return replied(http_reply(request->http, 200, EXPOSITION_MEDIA_TYPE, buffer_cursor(&scrape.out.text)));
}
