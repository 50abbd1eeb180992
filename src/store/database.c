#include "store/database.h"

#include "base/thread.h"

#include <stdarg.h>

/* Only one server uses the file, so it needs no shared memory and no lock per statement. */
#define SETTINGS                                                                                             \
    "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"               \
    "PRAGMA temp_store = MEMORY; PRAGMA secure_delete = FAST; PRAGMA foreign_keys = ON;"

struct transaction {
    int (*work)(void *argument, struct error *err);
    void *argument;
    bool synced;
    struct error *err;
    int result;
};

static sqlite3 *connection;
static struct thread *thread;

static int failure(struct error *err, const char *action)
{
    int code = sqlite3_errcode(connection) == SQLITE_FULL ? -ENOSPC : -EIO;

    return error_set(err, code, "cannot %s the database: %s", action, sqlite3_errmsg(connection));
}

int store_open(const char *path, struct error *err)
{
    if (sqlite3_open_v2(path, &connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
                        NULL) != SQLITE_OK ||
        sqlite3_exec(connection, SETTINGS, NULL, NULL, NULL) != SQLITE_OK)
        return failure(err, "open");

    int r = schema_migrate(connection, err);
    return r < 0 ? r : thread_start(&thread, err);
}

static void checkpoint(void *unused)
{
    sqlite3_wal_checkpoint_v2(connection, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
}

void store_close(void)
{
    thread_call(thread, checkpoint, NULL);
}

int statement_start(struct statement *statement, struct error *err, const char *types, ...)
{
    va_list arguments;
    int result = SQLITE_OK;

    if (!statement->compiled && sqlite3_prepare_v3(connection, statement->sql, -1, SQLITE_PREPARE_PERSISTENT,
                                                   &statement->compiled, NULL) != SQLITE_OK)
        return failure(err, "query");

    va_start(arguments, types);
    for (int i = 0; types[i] && result == SQLITE_OK; i++)
        result = types[i] == 't' ? sqlite3_bind_text(statement->compiled, i + 1,
                                                     va_arg(arguments, const char *), -1, SQLITE_STATIC)
                                 : sqlite3_bind_int64(statement->compiled, i + 1, va_arg(arguments, int64_t));
    va_end(arguments);
    return result == SQLITE_OK ? 0 : failure(err, "query");
}

int statement_next(struct statement *statement, struct error *err)
{
    int result = sqlite3_step(statement->compiled);

    if (result == SQLITE_ROW)
        return 1;

    int r = result == SQLITE_DONE ? 0 : failure(err, "use");
    sqlite3_reset(statement->compiled);
    return r;
}

const char *statement_text(const struct statement *statement, int column)
{
    return (const char *)sqlite3_column_text(statement->compiled, column) ?: "";
}

static void transact(void *argument)
{
    static struct statement begin = {.sql = "BEGIN"}, commit = {.sql = "COMMIT"};
    struct transaction *transaction = argument;
    struct error *err = transaction->err;
    int r;

    if (transaction->synced)
        sqlite3_exec(connection, "PRAGMA synchronous = FULL", NULL, NULL, NULL);
    if ((r = statement_run(&begin, err, "")) == 0 && (r = transaction->work(transaction->argument, err)) >= 0)
        r = statement_run(&commit, err, "");
    if (r < 0)
        sqlite3_exec(connection, "ROLLBACK", NULL, NULL, NULL);
    if (transaction->synced)
        sqlite3_exec(connection, "PRAGMA synchronous = NORMAL", NULL, NULL, NULL);
    transaction->result = r;
}

static int run(struct transaction transaction)
{
    thread_call(thread, transact, &transaction);
    return transaction.result;
}

int database_run(int (*work)(void *argument, struct error *err), void *argument, struct error *err)
{
    return run((struct transaction){.work = work, .argument = argument, .err = err});
}

int database_run_synced(int (*work)(void *argument, struct error *err), void *argument, struct error *err)
{
    return run((struct transaction){.work = work, .argument = argument, .synced = true, .err = err});
}
