#include "store/database.h"

#include "base/clock.h"

#define KEPT_AFTER_END_MS (24 * 3600 * 1000LL)
#define SWEEP_EVERY_MS (600 * 1000LL)

static int count_lines(const char *sandbox_id, bool allowed, int64_t *ret, struct error *err)
{
    static struct statement count = {
        .sql = "SELECT count(*) FROM decisions WHERE sandbox_id = ? AND (cause = '') = ?"};
    int r = statement_start(&count, err, "ti", sandbox_id, (int64_t)allowed);

    if (r < 0 || (r = statement_next(&count, err)) < 0)
        return r;
    *ret = sqlite3_column_int64(count.compiled, 0);
    sqlite3_reset(count.compiled);
    return 0;
}

/* Returns 1 if there was such a line. */
static int add_to_line(const char *sandbox_id, const struct decision_row *row, struct error *err)
{
    static struct statement update = {.sql = "UPDATE decisions SET count = count + ?, last_ms = ? WHERE "
                                             "sandbox_id = ? AND cause = ? AND host = ?"
                                             " AND port = ? AND kind = ? AND reason = ?"};
    int r = statement_run(&update, err, "iitttitt", row->count, row->last_ms, sandbox_id, row->cause,
                          row->host, row->port, row->kind, row->reason);

    return r < 0 ? r : sqlite3_changes(sqlite3_db_handle(update.compiled));
}

static int add_line(const struct traffic_report *report, const struct decision_row *row, struct error *err)
{
    static struct statement insert = {.sql = "INSERT INTO decisions (team, sandbox_id, kind, host, port, "
                                             "cause, reason, count, first_ms, last_ms)"
                                             " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"};

    return statement_run(&insert, err, "ttttittiii", report->team, report->sandbox_id, row->kind, row->host,
                         row->port, row->cause, row->reason, row->count, row->first_ms, row->last_ms);
}

/* Allowed and stopped traffic have a limit each, so a flood of the one cannot hide the other. */
static int add_decision(const struct traffic_report *report, struct decision_row row, int64_t lines[2],
                        struct error *err)
{
    int64_t *of_its_kind = &lines[!*row.cause];
    int r = add_to_line(report->sandbox_id, &row, err);

    if (r == 0 && *of_its_kind < 0)
        r = count_lines(report->sandbox_id, !*row.cause, of_its_kind, err);
    if (r == 0 && *of_its_kind >= DECISION_LINES_MAX) {
        report->summarise(&row);
        r = add_to_line(report->sandbox_id, &row, err);
    }
    if (r != 0)
        return MIN_OF(r, 0);
    ++*of_its_kind;
    return add_line(report, &row, err);
}

static int sweep(struct error *err)
{
    static struct statement expire = {
        .sql = "DELETE FROM decisions WHERE sandbox_id IN (SELECT sandbox_id FROM decisions WHERE sandbox_id "
               "NOT IN"
               " (SELECT id FROM sandboxes) GROUP BY sandbox_id HAVING max(last_ms) < ?)"};
    static int64_t next_ms;

    if (clock_monotonic_ms() < next_ms)
        return 0;
    next_ms = clock_monotonic_ms() + SWEEP_EVERY_MS;
    return statement_run(&expire, err, "i", (int64_t)(clock_unix_ms() - KEPT_AFTER_END_MS));
}

static int add(void *argument, struct error *err)
{
    static struct statement sent = {.sql =
                                        "UPDATE sandboxes SET sent_bytes = max(sent_bytes, ?) WHERE id = ?"};
    static struct statement clear = {.sql = "DELETE FROM decisions WHERE sandbox_id = ?"};
    const struct traffic_report *report = argument;
    int64_t lines[2] = {-1, -1};
    int r = statement_run(&sent, err, "it", report->sent_bytes, report->sandbox_id);

    if (r == 0 && report->replaces_all)
        r = statement_run(&clear, err, "t", report->sandbox_id);
    for (size_t i = 0; i < report->count && r == 0; i++)
        r = add_decision(report, report->decisions[i], lines, err);
    return r < 0 ? r : sweep(err);
}

int store_add_traffic(const struct traffic_report *report, struct error *err)
{
    return database_run(add, (void *)report, err);
}

struct reading {
    const char *team;
    const char *sandbox_id;
    void (*visit)(const struct decision_row *row, void *argument);
    void *argument;
};

static int each(void *argument, struct error *err)
{
    static struct statement all = {.sql =
                                       "SELECT id, kind, host, port, cause, reason, count, first_ms, last_ms"
                                       " FROM decisions WHERE team = ? AND sandbox_id = ? ORDER BY id"};
    const struct reading *reading = argument;
    int r = sweep(err) ?: statement_start(&all, err, "tt", reading->team, reading->sandbox_id);

    while (r >= 0 && (r = statement_next(&all, err)) > 0)
        reading->visit(&(struct decision_row){sqlite3_column_int64(all.compiled, 0), statement_text(&all, 1),
                                              statement_text(&all, 2), sqlite3_column_int64(all.compiled, 3),
                                              statement_text(&all, 4), statement_text(&all, 5),
                                              sqlite3_column_int64(all.compiled, 6),
                                              sqlite3_column_int64(all.compiled, 7),
                                              sqlite3_column_int64(all.compiled, 8)},
                       reading->argument);
    return r;
}

int store_each_decision(const char *team, const char *sandbox_id,
                        void (*visit)(const struct decision_row *row, void *argument), void *argument,
                        struct error *err)
{
    return database_run(each, &(struct reading){team, sandbox_id, visit, argument}, err);
}
