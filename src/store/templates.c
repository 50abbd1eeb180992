#include "store/templates.h"

#include "base/clock.h"
#include "store/database.h"

#define IN_EACH_LEDGER(before, after)                                                                        \
    {                                                                                                        \
        {.sql = before "template_versions" after}, {.sql = before "templates" after},                        \
        {                                                                                                    \
            .sql = before "builds" after                                                                     \
        }                                                                                                    \
    }

struct access {
    enum ledger ledger;
    const char *id;
    const char *text;
    json_t *out;
};

static int put(void *argument, struct error *err)
{
    static struct statement statements[LEDGER_COUNT] =
        IN_EACH_LEDGER("INSERT INTO ", " VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET document = ?2");
    const struct access *access = argument;

    return statement_run(&statements[access->ledger], err, "tt", access->id, access->text);
}

int store_put_document(enum ledger ledger, const char *id, json_t *document, bool synced, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};

    json_write(&text, document);
    json_decref(document);
    return (synced ? database_run_synced
                   : database_run)(put, &(struct access){ledger, id, buffer_text(&text), NULL}, err);
}

static int erase(void *argument, struct error *err)
{
    static struct statement statements[LEDGER_COUNT] = IN_EACH_LEDGER("DELETE FROM ", " WHERE id = ?");
    const struct access *access = argument;

    return statement_run(&statements[access->ledger], err, "t", access->id);
}

int store_delete_document(enum ledger ledger, const char *id, struct error *err)
{
    return database_run_synced(erase, &(struct access){.ledger = ledger, .id = id}, err);
}

static int read_all(void *argument, struct error *err)
{
    static struct statement statements[LEDGER_COUNT] =
        IN_EACH_LEDGER("SELECT id, document FROM ", " ORDER BY rowid");
    const struct access *access = argument;
    struct statement *all = &statements[access->ledger];
    int r = statement_start(all, err, "");

    while (r >= 0 && (r = statement_next(all, err)) > 0)
        if (json_object_set_new(access->out, statement_text(all, 0),
                                json_loads(statement_text(all, 1), 0, NULL)) < 0)
            r = error_set(err, -EBADMSG, "the stored template or build %s is damaged",
                          statement_text(all, 0));
    sqlite3_reset(all->compiled);
    return r;
}

int store_read_documents(enum ledger ledger, json_t *out, struct error *err)
{
    return database_run(read_all, &(struct access){.ledger = ledger, .out = out}, err);
}

static int add_lines(void *argument, struct error *err)
{
    static struct statement insert = {.sql = "INSERT INTO build_lines VALUES (?, ?, ?, ?, ?, ?)"};
    const struct build_lines *lines = argument;
    int64_t position = lines->first_position, now_ms = clock_unix_ms();
    struct cursor rest = lines->messages;
    int r = 0;

    for (const char *message; r == 0 && cursor_string(&rest, &message);)
        r = statement_run(&insert, err, "tiiitt", lines->build_id, position++, now_ms, (int64_t)lines->level,
                          lines->step, message);
    return r;
}

int store_add_build_lines(const struct build_lines *lines, struct error *err)
{
    return database_run(add_lines, (void *)lines, err);
}

struct line_reading {
    const struct build_line_query *query;
    json_t *out;
};

#define SELECT_LINES(order)                                                                                  \
    {                                                                                                        \
        .sql = "SELECT time_ms, level, step, message FROM build_lines WHERE build_id = ? AND level >= ? "    \
               "AND time_ms BETWEEN ? AND ? ORDER BY position " order " LIMIT ? OFFSET ?"                    \
    }

static int read_lines(void *argument, struct error *err)
{
    static struct statement statements[] = {SELECT_LINES("ASC"), SELECT_LINES("DESC")};
    const struct line_reading *reading = argument;
    const struct build_line_query *query = reading->query;
    struct statement *select = &statements[query->newest_first];
    int r = statement_start(select, err, "tiiiii", query->build_id, (int64_t)query->least_level,
                            query->from_ms, query->until_ms, query->limit, query->offset);

    while (r >= 0 && (r = statement_next(select, err)) > 0)
        json_array_append_new(
            reading->out,
            json_pack("{so ss ss so}", "timestamp", json_time(sqlite3_column_int64(select->compiled, 0)),
                      "level", log_level_name(sqlite3_column_int(select->compiled, 1)), "step",
                      statement_text(select, 2), "message", json_text(statement_text(select, 3))));
    return r;
}

int store_read_build_lines(const struct build_line_query *query, json_t *out, struct error *err)
{
    return database_run(read_lines, &(struct line_reading){query, out}, err);
}
