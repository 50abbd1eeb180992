#include "store/documents.h"

#include "store/database.h"

#define IN_EACH_LEDGER(before, after)                                                                        \
    {                                                                                                        \
        {.sql = before "template_versions" after}, {.sql = before "templates" after},                        \
            {.sql = before "builds" after}, {.sql = before "teams" after}, {.sql = before "api_keys" after}, \
            {.sql = before "settings" after}, {.sql = before "mcp_sessions" after},                          \
        {                                                                                                    \
            .sql = before "fleet_records" after                                                              \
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
            r = error_set(err, -EBADMSG, "the stored document %s is damaged", statement_text(all, 0));
    sqlite3_reset(all->compiled);
    return r;
}

int store_read_documents(enum ledger ledger, json_t *out, struct error *err)
{
    return database_run(read_all, &(struct access){.ledger = ledger, .out = out}, err);
}
