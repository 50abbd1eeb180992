#include "store/database.h"

#define SELECTION                                                                                            \
    "SELECT sequence, team, sandbox_id, time_ms, level, action, actor, message FROM events"                  \
    " WHERE sandbox_id = ?1 AND sequence > ?2 AND time_ms BETWEEN ?3 AND ?4 AND (?5 IS NULL OR "             \
    "instr(message, ?5))"                                                                                    \
    " AND CASE level WHEN 'debug' THEN 0 WHEN 'info' THEN 1 WHEN 'warn' THEN 2 ELSE 3 END >= ?6"

struct batch {
    const struct event_row *rows;
    size_t count;
};

static int add(void *argument, struct error *err)
{
    static struct statement insert = {
        .sql = "INSERT INTO events (team, sandbox_id, time_ms, level, action, actor, message)"
               " SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7 FROM sandboxes WHERE id = ?2"};
    const struct batch *batch = argument;
    int r = 0;

    for (const struct event_row *row = batch->rows; row < batch->rows + batch->count && r == 0; row++)
        r = statement_run(&insert, err, "ttitttt", row->team, row->sandbox_id, row->time_ms, row->level,
                          row->action, row->actor, row->message);
    return r;
}

int store_add_events(const struct event_row *rows, size_t count, struct error *err)
{
    return database_run(add, &(struct batch){rows, count}, err);
}

static int trim(void *sandbox_id, struct error *err)
{
    static struct statement statement = {
        .sql = "DELETE FROM events WHERE sandbox_id = ?1 AND sequence <= (SELECT sequence FROM events"
               " WHERE sandbox_id = ?1 ORDER BY sequence DESC LIMIT 1 OFFSET ?2)"};

    return statement_run(&statement, err, "ti", sandbox_id, (int64_t)EVENTS_KEPT_PER_SANDBOX);
}

int store_trim_events(const char *sandbox_id, struct error *err)
{
    return database_run(trim, (void *)sandbox_id, err);
}

struct reading {
    const struct event_query *query;
    void (*visit)(const struct event_row *row, void *argument);
    void *argument;
};

static int each(void *argument, struct error *err)
{
    static struct statement forward = {.sql = SELECTION " ORDER BY sequence LIMIT ?7"};
    static struct statement backward = {.sql = SELECTION " ORDER BY sequence DESC LIMIT ?7"};
    const struct reading *reading = argument;
    const struct event_query *query = reading->query;
    struct statement *select = query->newest_first ? &backward : &forward;

    int r = statement_start(select, err, "tiiitii", query->sandbox_id, query->after_sequence, query->from_ms,
                            query->until_ms, query->containing, (int64_t)query->least_level, query->limit);
    while (r >= 0 && (r = statement_next(select, err)) > 0)
        reading->visit(&(struct event_row){sqlite3_column_int64(select->compiled, 0),
                                           statement_text(select, 1), statement_text(select, 2),
                                           sqlite3_column_int64(select->compiled, 3),
                                           statement_text(select, 4), statement_text(select, 5),
                                           statement_text(select, 6), statement_text(select, 7)},
                       reading->argument);
    return r;
}

int store_each_event(const struct event_query *query,
                     void (*visit)(const struct event_row *row, void *argument), void *argument,
                     struct error *err)
{
    return database_run(each, &(struct reading){query, visit, argument}, err);
}
