#include "store/database.h"

#define COLUMNS "id, team, name, reference, hosts, metadata, sealed, version, created_at_ms, updated_at_ms"

static int put(void *argument, struct error *err)
{
    static struct statement statement = {.sql = "INSERT OR REPLACE INTO secrets (" COLUMNS
                                                ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"};
    const struct secret_row *row = argument;

    return statement_run(&statement, err, "tttttttiii", row->id, row->team, row->name, row->reference,
                         row->hosts, row->metadata, row->sealed, row->version, row->created_at_ms,
                         row->updated_at_ms);
}

int store_put_secret(const struct secret_row *row, struct error *err)
{
    return database_run_synced(put, (void *)row, err);
}

static int delete_row(void *id, struct error *err)
{
    static struct statement statement = {.sql = "DELETE FROM secrets WHERE id = ?"};

    return statement_run(&statement, err, "t", id);
}

int store_delete_secret(const char *id, struct error *err)
{
    return database_run_synced(delete_row, (void *)id, err);
}

static int each(void *argument, struct error *err)
{
    static struct statement all = {.sql = "SELECT " COLUMNS " FROM secrets ORDER BY created_at_ms"};
    void (**visit)(const struct secret_row *row) = argument;
    int r = statement_start(&all, err, "");

    while (r >= 0 && (r = statement_next(&all, err)) > 0)
        (*visit)(&(struct secret_row){
            statement_text(&all, 0), statement_text(&all, 1), statement_text(&all, 2),
            statement_text(&all, 3), statement_text(&all, 4), statement_text(&all, 5),
            statement_text(&all, 6), sqlite3_column_int64(all.compiled, 7),
            sqlite3_column_int64(all.compiled, 8), sqlite3_column_int64(all.compiled, 9)});
    return r;
}

int store_each_secret(void (*visit)(const struct secret_row *row), struct error *err)
{
    return database_run(each, (void *)&visit, err);
}
