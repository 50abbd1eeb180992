/* What the queries in this folder share. */
#pragma once

#include "store/store.h"

#include <sqlite3.h>

/* A file with a thread of its own. */
struct database {
    const char *name;
    const char *const *migrations; /* user_version counts those applied. A released one never changes */
    size_t version;
    sqlite3 *connection;
    struct thread *thread;
};

typedef int database_work(void *argument, struct error *err);

/* Brings its schema up to date too. */
int database_open(struct database *database, const char *path, struct error *err);
void database_close(struct database *database);
/* Runs `work` on its thread, in one transaction. If `synced`, the commit reaches the disk. */
int database_transact(struct database *database, bool synced, database_work *work, void *argument,
                      struct error *err);

/* In schema.c: database_transact() on the main one. */
int database_run(database_work *work, void *argument, struct error *err);
/* The same, and the commit reaches the disk before it returns. */
int database_run_synced(database_work *work, void *argument, struct error *err);

/* A statement that is compiled at its first use and kept. */
struct statement {
    const char *sql;
    sqlite3_stmt *compiled;
};

/* `types` has a letter for each parameter: t for a string, which may be NULL, i for an int64_t, and b for the
 * bytes of a struct cursor. */
int statement_start(struct statement *statement, struct error *err, const char *types, ...);
/* Returns 1 at a row, 0 at the end, or -errno. One that is left at a row must be reset. */
int statement_next(struct statement *statement, struct error *err);
const char *statement_text(const struct statement *statement, int column);

/* For a statement that gives no rows. */
#define statement_run(statement, err, ...)                                                                   \
    (statement_start(statement, err, __VA_ARGS__) < 0 ? (err)->code : statement_next(statement, err))
