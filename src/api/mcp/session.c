#include "api/mcp/session.h"

#include "base/memory.h"
#include "base/text.h"
#include "sandbox/snapshots.h"
#include "store/documents.h"

#define FORMAT_VERSION 1
#define SESSIONS_OF_A_KEY_MAX 1024
#define SAVE_USE_EVERY_MS 60000

struct list sessions = LIST_INIT(sessions);
struct waiters sessions_changed = WAITERS_INIT(sessions_changed);

static struct session *add(const char *digest, const char *key, const char *team)
{
    struct session *session = xcalloc(1, sizeof *session);

    session->references = 1;
    text_copy(session->digest, sizeof session->digest, digest);
    text_copy(session->key, sizeof session->key, key);
    text_copy(session->team, sizeof session->team, team);
    session->sandboxes = json_array();
    session->snapshots = json_array();
    waiters_init(&session->turn.released);
    list_append(&sessions, &session->link);
    waiters_wake(&sessions_changed);
    return session;
}

int sessions_load(struct error *err)
{
    _auto_json_ json_t *documents = json_object();
    const char *digest;
    json_t *document;

    if (store_read_documents(LEDGER_MCP_SESSIONS, documents, err) < 0)
        return err->code;
    json_object_foreach (documents, digest, document) {
        if (json_get_integer(document, "version") != FORMAT_VERSION)
            return error_set(err, -EPROTO, "an MCP session was stored by a newer hutch: run that version");

        struct session *session =
            add(digest, json_get_text(document, "key"), json_get_text(document, "team"));
        text_copy(session->first, sizeof session->first, json_get_text(document, "first"));
        json_array_extend(session->sandboxes, json_object_get(document, "sandboxes"));
        json_array_extend(session->snapshots, json_object_get(document, "snapshots"));
        session->keep_ms = json_get_integer(document, "keep_ms");
        session->used_at_ms = session->saved_at_ms = json_get_integer(document, "used_at_ms");
    }
    return 0;
}

int session_save(struct session *session, struct error *err)
{
    if (list_empty(&session->link))
        return 0;
    session->saved_at_ms = session->used_at_ms;
    return store_put_document(LEDGER_MCP_SESSIONS, session->digest,
                              json_pack("{si ss ss ss sO sO sI sI}", "version", FORMAT_VERSION, "key",
                                        session->key, "team", session->team, "first", session->first,
                                        "sandboxes", session->sandboxes, "snapshots", session->snapshots,
                                        "keep_ms", (json_int_t)session->keep_ms, "used_at_ms",
                                        (json_int_t)session->used_at_ms),
                              false, err);
}

void session_note_use(struct session *session)
{
    struct error err;

    session->used_at_ms = clock_unix_ms();
    if (session->used_at_ms - session->saved_at_ms > SAVE_USE_EVERY_MS && session_save(session, &err) < 0)
        log_error("%s", err.message);
}

static void digest_of(const struct api_key *key, const char *id, const struct setup *setup,
                      char ret[SHA256_HEX_SIZE])
{
    _auto_json_ json_t *all = json_pack("[s o O]", key->digest, json_text(id), setup->terms);
    _auto_free_ char *text = json_dumps(all, JSON_COMPACT | JSON_SORT_KEYS);

    if (!text)
        abort();
    sha256_hex(cursor_of_string(text), ret);
}

struct session *session_find(const struct api_key *key, const char *id, const struct setup *setup)
{
    char digest[SHA256_HEX_SIZE];

    digest_of(key, id, setup, digest);
    list_for_each (struct session, session, &sessions, link) {
        if (!text_equal(session->digest, digest))
            continue;
        session->keep_ms = setup->keep_ms;
        return session_ref(session);
    }
    return NULL;
}

/* Many clients never end their sessions, so at the limit the oldest that has nothing to lose gives way. */
static int find_spare(const struct api_key *key, struct session **ret, struct error *err)
{
    struct session *spare = NULL;
    size_t count = 0;

    list_for_each (struct session, session, &sessions, link)
        count += text_equal(session->key, key->id);
    if (count < SESSIONS_OF_A_KEY_MAX)
        return 0;
    list_for_each (struct session, session, &sessions, link) {
        if (!text_equal(session->key, key->id) || session->running_jobs > 0 ||
            (spare && spare->used_at_ms <= session->used_at_ms))
            continue;
        session_prune(session);
        if (json_array_size(session->sandboxes) + json_array_size(session->snapshots) == 0)
            spare = session;
    }
    if (!spare)
        return error_set(err, -EUSERS,
                         "this key has %d MCP sessions, the most it may: end some, or kill their sandboxes",
                         SESSIONS_OF_A_KEY_MAX);
    *ret = spare;
    return 0;
}

int session_find_or_begin(const struct api_key *key, const char *id, const struct setup *setup,
                          struct session **ret, struct error *err)
{
    struct session *spare = NULL;
    char digest[SHA256_HEX_SIZE];

    if ((*ret = session_find(key, id, setup)))
        return 0;
    if (find_spare(key, &spare, err) < 0)
        return err->code;
    digest_of(key, id, setup, digest);

    _auto_session_ struct session *session = session_ref(add(digest, key->id, key->team));
    session->keep_ms = setup->keep_ms;
    session->used_at_ms = clock_unix_ms();
    if (spare)
        session_forget(spare);
    if (session_save(session, err) < 0)
        return err->code;
    *ret = take_pointer(&session);
    return 0;
}

struct session *session_ref(struct session *session)
{
    session->references++;
    return session;
}

void session_unref(struct session **variable)
{
    struct session *session = take_pointer(variable);

    if (!session || --session->references > 0)
        return;
    json_decref(session->sandboxes);
    json_decref(session->snapshots);
    free(session);
}

void session_forget(struct session *session)
{
    struct error err;

    if (list_empty(&session->link))
        return;
    list_remove(&session->link);
    if (store_delete_document(LEDGER_MCP_SESSIONS, session->digest, &err) < 0)
        log_error("%s", err.message);
    session_unref(&session);
}

void session_prune(struct session *session)
{
    for (size_t i = json_array_size(session->sandboxes); i-- > 0;) {
        _auto_sandbox_ struct sandbox *sandbox =
            registry_find(json_string_value(json_array_get(session->sandboxes, i)));

        if (!sandbox)
            json_array_remove(session->sandboxes, i);
    }
    for (size_t i = json_array_size(session->snapshots); i-- > 0;) {
        _auto_snapshot_ struct snapshot *snapshot =
            snapshot_find(session->team, json_string_value(json_array_get(session->snapshots, i)));

        if (!snapshot)
            json_array_remove(session->snapshots, i);
    }
}

bool ids_hold(const json_t *ids, const char *id)
{
    for (size_t i = 0; i < json_array_size(ids); i++)
        if (text_equal(json_string_value(json_array_get(ids, i)), id))
            return true;
    return false;
}
