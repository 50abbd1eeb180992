/* Snapshots and volumes. */
#include "store/database.h"

#define SNAPSHOT_COLUMNS                                                                                     \
    "id, team, name, sandbox_id, body, template_id, isolation, options, is_checkpoint, has_memory, "         \
    "generation, "                                                                                           \
    "created_at_ms"
#define VOLUME_COLUMNS "id, team, name, token, size"

static int add_snapshot(void *argument, struct error *err)
{
    static struct statement replace = {
        .sql = "DELETE FROM snapshots WHERE team = ? AND name = ? AND name != ''"};
    static struct statement insert = {.sql = "INSERT INTO snapshots (" SNAPSHOT_COLUMNS
                                             ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"};
    const struct snapshot_row *row = argument;
    int r = *row->name ? statement_run(&replace, err, "tt", row->team, row->name) : 0;

    return r
               ?: statement_run(&insert, err, "ttttttttiiii", row->id, row->team, row->name, row->sandbox_id,
                                row->body, row->template_id, row->isolation, row->options, row->is_checkpoint,
                                row->has_memory, row->generation, row->created_at_ms);
}

int store_add_snapshot(const struct snapshot_row *row, struct error *err)
{
    return (row->is_checkpoint ? database_run : database_run_synced)(add_snapshot, (void *)row, err);
}

static int renew_snapshot(void *argument, struct error *err)
{
    static struct statement statement = {.sql = "UPDATE snapshots SET created_at_ms = ? WHERE id = ?"};
    const struct snapshot_row *row = argument;

    return statement_run(&statement, err, "it", row->created_at_ms, row->id);
}

int store_renew_snapshot(const char *id, int64_t created_at_ms, struct error *err)
{
    return database_run(renew_snapshot, &(struct snapshot_row){.id = id, .created_at_ms = created_at_ms},
                        err);
}

static int delete_snapshot(void *id, struct error *err)
{
    static struct statement statement = {.sql = "DELETE FROM snapshots WHERE id = ?"};

    return statement_run(&statement, err, "t", id);
}

int store_delete_snapshot(const char *id, bool synced, struct error *err)
{
    return (synced ? database_run_synced : database_run)(delete_snapshot, (void *)id, err);
}

static int each_snapshot(void *argument, struct error *err)
{
    static struct statement all = {.sql =
                                       "SELECT " SNAPSHOT_COLUMNS " FROM snapshots ORDER BY created_at_ms"};
    int (**visit)(const struct snapshot_row *row, struct error *err) = argument;
    int r = statement_start(&all, err, "");

    while (r >= 0 && (r = statement_next(&all, err)) > 0)
        r = (*visit)(
            &(struct snapshot_row){
                statement_text(&all, 0), statement_text(&all, 1), statement_text(&all, 2),
                statement_text(&all, 3), statement_text(&all, 4), statement_text(&all, 5),
                statement_text(&all, 6), statement_text(&all, 7), sqlite3_column_int64(all.compiled, 8),
                sqlite3_column_int64(all.compiled, 9), sqlite3_column_int64(all.compiled, 10),
                sqlite3_column_int64(all.compiled, 11)},
            err);
    sqlite3_reset(all.compiled);
    return r;
}

int store_each_snapshot(int (*visit)(const struct snapshot_row *row, struct error *err), struct error *err)
{
    return database_run(each_snapshot, (void *)&visit, err);
}

static int add_volume(void *argument, struct error *err)
{
    static struct statement insert = {.sql =
                                          "INSERT INTO volumes (" VOLUME_COLUMNS ") VALUES (?, ?, ?, ?, ?)"};
    const struct volume_row *row = argument;

    return statement_run(&insert, err, "tttti", row->id, row->team, row->name, row->token, row->size);
}

int store_add_volume(const struct volume_row *row, struct error *err)
{
    return database_run_synced(add_volume, (void *)row, err);
}

static int delete_volume(void *id, struct error *err)
{
    static struct statement statement = {.sql = "DELETE FROM volumes WHERE id = ?"};

    return statement_run(&statement, err, "t", id);
}

int store_delete_volume(const char *id, struct error *err)
{
    return database_run_synced(delete_volume, (void *)id, err);
}

static int each_volume(void *argument, struct error *err)
{
    static struct statement all = {.sql = "SELECT " VOLUME_COLUMNS " FROM volumes ORDER BY rowid"};
    void (**visit)(const struct volume_row *row) = argument;
    int r = statement_start(&all, err, "");

    while (r >= 0 && (r = statement_next(&all, err)) > 0)
        (*visit)(&(struct volume_row){statement_text(&all, 0), statement_text(&all, 1),
                                      statement_text(&all, 2), statement_text(&all, 3),
                                      sqlite3_column_int64(all.compiled, 4)});
    return r;
}

int store_each_volume(void (*visit)(const struct volume_row *row), struct error *err)
{
    return database_run(each_volume, (void *)&visit, err);
}
