/* What the queries in this folder share. */
#pragma once

#include "store/store.h"

#include <sqlite3.h>

/* Runs `work` on the database's thread, in one transaction. */
int database_run(int (*work)(void *argument, struct error *err), void *argument, struct error *err);
/* The same, and the commit reaches the disk before it returns. */
int database_run_synced(int (*work)(void *argument, struct error *err), void *argument, struct error *err);

/* A statement that is compiled at its first use and kept. */
struct statement {
    const char *sql;
    sqlite3_stmt *compiled;
};

/* `types` has a letter for each parameter: t for a string, which may be NULL, and i for an int64_t. */
int statement_start(struct statement *statement, struct error *err, const char *types, ...);
/* Returns 1 at a row, 0 at the end, or -errno. One that is left at a row must be reset. */
int statement_next(struct statement *statement, struct error *err);
const char *statement_text(const struct statement *statement, int column);

/* For a statement that gives no rows. */
#define statement_run(statement, err, ...)                                                                   \
    (statement_start(statement, err, __VA_ARGS__) < 0 ? (err)->code : statement_next(statement, err))

/* In schema.c. Brings the schema up to date. */
int schema_migrate(sqlite3 *connection, struct error *err);
