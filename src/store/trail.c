#include "store/trail.h"

#include "base/text.h"
#include "store/database.h"

/* The sandbox is no column, since one could be edited, to hide an event, without breaking the chain. */
#define SANDBOX "json_extract(line, '$.sandbox')"
#define SELECTION "SELECT seq, line, ifnull(length(output), 0) FROM events WHERE team = ?1"

static const char *const migrations[] = {
    "CREATE TABLE chains (team TEXT PRIMARY KEY, seq INTEGER NOT NULL, hash TEXT NOT NULL, size INTEGER NOT "
    "NULL) WITHOUT ROWID;"
    "CREATE TABLE events (team TEXT NOT NULL, seq INTEGER NOT NULL, line TEXT NOT NULL, output BLOB);"
    "CREATE UNIQUE INDEX events_in_order ON events (team, seq);"
    "CREATE INDEX events_by_sandbox ON events (team, " SANDBOX ", seq);",

    "CREATE TABLE dues (name TEXT PRIMARY KEY, draft TEXT NOT NULL) WITHOUT ROWID;",

    "CREATE TABLE bookmarks (receiver TEXT NOT NULL, team TEXT NOT NULL, seq INTEGER NOT NULL, PRIMARY KEY "
    "(receiver, team)) WITHOUT ROWID;",
};

static struct database database = {
    .name = "audit trail", .migrations = migrations, .version = ARRAY_SIZE(migrations)};

int trail_store_open(const char *path, struct error *err)
{
    if (database_open(&database, path, err) < 0)
        return err->code;
    /* Each checkpoint has requests wait for the disk. */
    sqlite3_wal_autocheckpoint(database.connection, 8000);
    return 0;
}

void trail_store_close(void)
{
    database_close(&database);
}

int trail_transact(bool synced, database_work *work, void *argument, struct error *err)
{
    return database_transact(&database, synced, work, argument, err);
}

int chain_read(const char *team, struct chain *ret, struct error *err)
{
    static struct statement select = {.sql = "SELECT seq, hash, size FROM chains WHERE team = ?"};
    int r = statement_start(&select, err, "t", team);

    *ret = (struct chain){0};
    memset(ret->hash, '0', sizeof ret->hash - 1);
    while (r >= 0 && (r = statement_next(&select, err)) > 0) {
        ret->seq = sqlite3_column_int64(select.compiled, 0);
        text_copy(ret->hash, sizeof ret->hash, statement_text(&select, 1));
        ret->size = sqlite3_column_int64(select.compiled, 2);
    }
    return r;
}

int chain_write(const char *team, const struct chain *chain, struct error *err)
{
    static struct statement replace = {.sql = "REPLACE INTO chains VALUES (?, ?, ?, ?)"};

    return statement_run(&replace, err, "titi", team, chain->seq, chain->hash, chain->size);
}

int chain_list_teams(struct buffer *out, struct error *err)
{
    static struct statement select = {.sql = "SELECT team FROM chains"};
    int r = statement_start(&select, err, "");

    while (r >= 0 && (r = statement_next(&select, err)) > 0)
        buffer_printf_string(out, "%s", statement_text(&select, 0));
    return r;
}

int trail_add_row(const char *team, int64_t seq, const char *line, struct cursor output, struct error *err)
{
    static struct statement insert = {.sql = "INSERT INTO events VALUES (?, ?, ?, ?)"};

    return statement_run(&insert, err, "titb", team, seq, line, output);
}

static int visit_rows(struct statement *select, trail_visit *visit, void *argument, struct error *err)
{
    int r;

    while ((r = statement_next(select, err)) > 0) {
        struct cursor line = cursor_of_string(statement_text(select, 1));
        int64_t size = (int64_t)line.size + sqlite3_column_int64(select->compiled, 2);

        if (!visit(&(struct trail_row){sqlite3_column_int64(select->compiled, 0), line, size}, argument)) {
            sqlite3_reset(select->compiled);
            return 0;
        }
    }
    return r;
}

int trail_each_row(const char *team, const char *sandbox, int64_t after, trail_visit *visit, void *argument,
                   struct error *err)
{
    static struct statement of_team = {.sql = SELECTION " AND seq > ?2 ORDER BY seq"};
    static struct statement of_sandbox = {.sql = SELECTION " AND seq > ?2 AND " SANDBOX " = ?3 ORDER BY seq"};
    struct statement *select = sandbox ? &of_sandbox : &of_team;

    return statement_start(select, err, sandbox ? "tit" : "ti", team, after, sandbox)
               ?: visit_rows(select, visit, argument, err);
}

int trail_each_row_before(const char *team, const char *sandbox, int64_t before, trail_visit *visit,
                          void *argument, struct error *err)
{
    static struct statement of_team = {.sql = SELECTION " AND seq < ?2 ORDER BY seq DESC"};
    static struct statement of_sandbox = {.sql = SELECTION " AND seq < ?2 AND " SANDBOX
                                                           " = ?3 ORDER BY seq DESC"};
    struct statement *select = sandbox ? &of_sandbox : &of_team;

    return statement_start(select, err, sandbox ? "tit" : "ti", team, before, sandbox)
               ?: visit_rows(select, visit, argument, err);
}

int trail_drop_rows(const char *team, int64_t through, struct error *err)
{
    static struct statement drop = {.sql = "DELETE FROM events WHERE team = ? AND seq <= ?"};

    return statement_run(&drop, err, "ti", team, through);
}

int trail_read_output(const char *team, int64_t seq, struct buffer *out, struct error *err)
{
    static struct statement select = {
        .sql = "SELECT output FROM events WHERE team = ? AND seq = ? AND output NOT NULL"};
    int r = statement_start(&select, err, "ti", team, seq);

    while (r >= 0 && (r = statement_next(&select, err)) > 0) {
        const void *bytes = sqlite3_column_blob(select.compiled, 0);

        buffer_add(out, bytes, (size_t)sqlite3_column_bytes(select.compiled, 0));
    }
    return r;
}

int due_add(const char *name, const char *draft, struct error *err)
{
    static struct statement replace = {.sql = "REPLACE INTO dues VALUES (?, ?)"};

    return statement_run(&replace, err, "tt", name, draft);
}

int due_drop(const char *name, struct error *err)
{
    static struct statement drop = {.sql = "DELETE FROM dues WHERE name = ?"};

    return statement_run(&drop, err, "t", name);
}

int due_list(struct buffer *out, struct error *err)
{
    static struct statement select = {.sql = "SELECT name, draft FROM dues"};
    int r = statement_start(&select, err, "");

    while (r >= 0 && (r = statement_next(&select, err)) > 0) {
        buffer_add_string(out, statement_text(&select, 0));
        buffer_add_string(out, statement_text(&select, 1));
    }
    return r;
}
