#include "store/database.h"

#include "base/memory.h"
#include "base/thread.h"

#include <stdarg.h>

/* Only one server uses the file, so it needs no shared memory and no lock per statement. */
#define SETTINGS                                                                                             \
    "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"               \
    "PRAGMA temp_store = MEMORY; PRAGMA secure_delete = FAST; PRAGMA foreign_keys = ON;"

struct transaction {
    struct database *database;
    database_work *work;
    void *argument;
    bool synced;
    struct error *err;
    int result;
};

/* The one that this thread works on. */
static _Thread_local struct database *current;

static int failure(struct error *err, const char *action)
{
    int code = sqlite3_errcode(current->connection) == SQLITE_FULL ? -ENOSPC : -EIO;

    return error_set(err, code, "cannot %s the %s: %s", action, current->name,
                     sqlite3_errmsg(current->connection));
}

static int execute(const char *script)
{
    return sqlite3_exec(current->connection, script, NULL, NULL, NULL);
}

static int read_version(void *ret, int count, char **values, char **names)
{
    *(long *)ret = strtol(values[0], NULL, 10);
    return 0;
}

static int migrate(struct error *err)
{
    long version = 0;

    if (sqlite3_exec(current->connection, "PRAGMA user_version", read_version, &version, NULL) != SQLITE_OK)
        return failure(err, "read");
    if (version < 0 || version > (long)current->version)
        return error_set(err, -EPROTO, "the %s has version %ld, from a newer hutch: upgrade hutch",
                         current->name, version);

    for (; version < (long)current->version; version++) {
        _auto_free_ char *script = xasprintf("BEGIN; %s PRAGMA user_version = %ld; COMMIT;",
                                             current->migrations[version], version + 1);

        if (execute(script) != SQLITE_OK)
            return error_set(err, -EIO, "cannot bring the %s to version %ld: %s", current->name, version + 1,
                             sqlite3_errmsg(current->connection));
    }
    return 0;
}

int database_open(struct database *database, const char *path, struct error *err)
{
    current = database;
    if (sqlite3_open_v2(path, &database->connection,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
                        NULL) != SQLITE_OK ||
        execute(SETTINGS) != SQLITE_OK)
        return failure(err, "open");
    return migrate(err) ?: thread_start(&database->thread, err);
}

static void checkpoint(void *connection)
{
    sqlite3_wal_checkpoint_v2(connection, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
}

void database_close(struct database *database)
{
    thread_call(database->thread, checkpoint, database->connection);
}

static int bind_bytes(sqlite3_stmt *compiled, int number, struct cursor bytes)
{
    return sqlite3_bind_blob64(compiled, number, bytes.size > 0 ? bytes.data : NULL, bytes.size,
                               SQLITE_STATIC);
}

int statement_start(struct statement *statement, struct error *err, const char *types, ...)
{
    va_list arguments;
    int result = SQLITE_OK;

    if (!statement->compiled &&
        sqlite3_prepare_v3(current->connection, statement->sql, -1, SQLITE_PREPARE_PERSISTENT,
                           &statement->compiled, NULL) != SQLITE_OK)
        return failure(err, "query");

    va_start(arguments, types);
    for (int i = 0; types[i] && result == SQLITE_OK; i++)
        result = types[i] == 't' ? sqlite3_bind_text(statement->compiled, i + 1,
                                                     va_arg(arguments, const char *), -1, SQLITE_STATIC)
                 : types[i] == 'b'
                     ? bind_bytes(statement->compiled, i + 1, va_arg(arguments, struct cursor))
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
    static _Thread_local struct statement begin = {.sql = "BEGIN"}, commit = {.sql = "COMMIT"};
    struct transaction *transaction = argument;
    struct error *err = transaction->err;
    int r;

    current = transaction->database;
    if (transaction->synced)
        execute("PRAGMA synchronous = FULL");
    if ((r = statement_run(&begin, err, "")) == 0 && (r = transaction->work(transaction->argument, err)) >= 0)
        r = statement_run(&commit, err, "");
    if (r < 0)
        execute("ROLLBACK");
    if (transaction->synced)
        execute("PRAGMA synchronous = NORMAL");
    transaction->result = r;
}

int database_transact(struct database *database, bool synced, database_work *work, void *argument,
                      struct error *err)
{
    struct transaction transaction = {database, work, argument, synced, err, 0};

    thread_call(database->thread, transact, &transaction);
    return transaction.result;
}
