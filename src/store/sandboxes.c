#include "store/database.h"

#include "base/clock.h"

#define RECEIPT_LIFE_MS (24 * 3600 * 1000LL)
#define COLUMNS                                                                                              \
    "id, team, template_id, state, isolation, access_token, traffic_token, options, started_at_ms, "         \
    "end_at_ms"

struct addition {
    const struct sandbox_row *row;
    const struct receipt_row *receipt;
};

static int add_receipt(void *argument, struct error *err)
{
    static struct statement expire = {.sql = "DELETE FROM receipts WHERE made_at_ms < ?"};
    static struct statement keep = {
        .sql = "INSERT OR REPLACE INTO receipts (team, key, request_digest, answer, sandbox_id, made_at_ms)"
               " VALUES (?, ?, ?, ?, ?, ?)"};
    const struct sandbox_row *row = ((struct addition *)argument)->row;
    const struct receipt_row *receipt = ((struct addition *)argument)->receipt;
    int64_t now_ms = clock_unix_ms();

    return statement_run(&expire, err, "i", (int64_t)(now_ms - RECEIPT_LIFE_MS))
               ?: statement_run(&keep, err, "ttttti", row->team, receipt->key, receipt->request_digest,
                                receipt->answer, row->id, now_ms);
}

static int add(void *argument, struct error *err)
{
    static struct statement insert = {.sql = "INSERT INTO sandboxes (" COLUMNS
                                             ", body) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"};
    const struct sandbox_row *row = ((struct addition *)argument)->row;

    int r = statement_run(&insert, err, "ttttttttiit", row->id, row->team, row->template_id, row->state,
                          row->isolation, row->access_token, row->traffic_token, row->options,
                          row->started_at_ms, row->end_at_ms, row->body ?: "");
    return r < 0 || !((struct addition *)argument)->receipt ? r : add_receipt(argument, err);
}

int store_add_receipt(const char *team, const char *sandbox_id, const struct receipt_row *receipt,
                      struct error *err)
{
    return database_run(
        add_receipt, &(struct addition){&(struct sandbox_row){.id = sandbox_id, .team = team}, receipt}, err);
}

int store_add_sandbox(const struct sandbox_row *row, const struct receipt_row *receipt, struct error *err)
{
    return database_run(add, &(struct addition){row, receipt}, err);
}

static int update(void *argument, struct error *err)
{
    static struct statement statement = {
        .sql = "UPDATE sandboxes SET state = ?, end_at_ms = ?, body = ?, hibernation = ? WHERE id = ?"};
    const struct sandbox_row *row = argument;

    return statement_run(&statement, err, "tittt", row->state, row->end_at_ms, row->body, row->hibernation,
                         row->id);
}

int store_update_sandbox(const struct sandbox_row *row, bool synced, struct error *err)
{
    return (synced ? database_run_synced : database_run)(update, (void *)row, err);
}

static int update_options(void *argument, struct error *err)
{
    static struct statement statement = {.sql = "UPDATE sandboxes SET options = ? WHERE id = ?"};
    const struct sandbox_row *row = argument;

    return statement_run(&statement, err, "tt", row->options, row->id);
}

int store_update_options(const char *id, const char *options, struct error *err)
{
    return database_run_synced(update_options, &(struct sandbox_row){.id = id, .options = options}, err);
}

static int delete_rows(void *argument, struct error *err)
{
    static struct statement sandbox = {.sql = "DELETE FROM sandboxes WHERE id = ?"};
    static struct statement events = {.sql = "DELETE FROM events WHERE sandbox_id = ?"};
    /* By its age, which has an index: a day may have millions. */
    static struct statement receipt = {.sql = "DELETE FROM receipts WHERE sandbox_id = ?1 AND made_at_ms >="
                                              " (SELECT started_at_ms - 60000 FROM sandboxes WHERE id = ?1)"};
    const struct sandbox_deletion *deletion = argument;
    int r;

    if (deletion->never_ran && (r = statement_run(&receipt, err, "t", deletion->id)) < 0)
        return r;
    return statement_run(&sandbox, err, "t", deletion->id) ?: statement_run(&events, err, "t", deletion->id);
}

int store_delete_sandbox(const struct sandbox_deletion *deletion, struct error *err)
{
    return (deletion->synced ? database_run_synced : database_run)(delete_rows, (void *)deletion, err);
}

struct visitor {
    int (*visit)(const struct sandbox_row *row, void *argument, struct error *err);
    void *argument;
};

static int each(void *argument, struct error *err)
{
    static struct statement all = {
        .sql = "SELECT " COLUMNS ", sent_bytes, body, hibernation FROM sandboxes ORDER BY started_at_ms"};
    const struct visitor *visitor = argument;
    int r = statement_start(&all, err, "");

    while (r >= 0 && (r = statement_next(&all, err)) > 0) {
        const struct sandbox_row row = {
            statement_text(&all, 0),
            statement_text(&all, 1),
            statement_text(&all, 2),
            statement_text(&all, 3),
            statement_text(&all, 4),
            statement_text(&all, 5),
            statement_text(&all, 6),
            statement_text(&all, 7),
            sqlite3_column_int64(all.compiled, 8),
            sqlite3_column_int64(all.compiled, 9),
            sqlite3_column_int64(all.compiled, 10),
            statement_text(&all, 11),
            statement_text(&all, 12),
        };

        r = visitor->visit(&row, visitor->argument, err);
    }
    sqlite3_reset(all.compiled);
    return r;
}

int store_each_sandbox(int (*visit)(const struct sandbox_row *row, void *argument, struct error *err),
                       void *argument, struct error *err)
{
    return database_run(each, &(struct visitor){visit, argument}, err);
}

struct search {
    const char *team;
    const char *key;
    struct buffer *digest;
    struct buffer *answer;
};

static int find_receipt(void *argument, struct error *err)
{
    static struct statement find = {
        .sql = "SELECT request_digest, answer FROM receipts WHERE team = ? AND key = ? AND made_at_ms >= ?"};
    const struct search *search = argument;
    int r;

    if ((r = statement_start(&find, err, "tti", search->team, search->key,
                             (int64_t)(clock_unix_ms() - RECEIPT_LIFE_MS))) < 0 ||
        (r = statement_next(&find, err)) < 0)
        return r;
    if (r == 0)
        return error_set(err, -ENOENT, "no request had that key");
    buffer_add_text(search->digest, statement_text(&find, 0));
    buffer_add_text(search->answer, statement_text(&find, 1));
    sqlite3_reset(find.compiled);
    return 0;
}

int store_find_receipt(const char *team, const char *key, struct buffer *ret_digest,
                       struct buffer *ret_answer, struct error *err)
{
    return database_run(find_receipt, &(struct search){team, key, ret_digest, ret_answer}, err);
}
