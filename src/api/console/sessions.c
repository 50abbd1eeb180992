#include "api/console/sessions.h"

#include "api/access.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "fleet/ids.h"
#include "fleet/records.h"
#include "store/documents.h"
#include "wire/sha256.h"

#define DOCUMENT_PREFIX "session/"
#define RECORD_KIND "session"
#define SESSION_LIFE_MS (12 * 3600 * 1000LL)
#define OF_A_KEY_MAX 32

/* Each by its name: {key, team, expires_at_ms}, oldest first. A link also has the end of its session. */
static json_t *links, *sessions;

struct name {
    char text[sizeof DOCUMENT_PREFIX + SHA256_HEX_SIZE];
};

static struct name name_of(const char *secret)
{
    struct name name = {DOCUMENT_PREFIX};

    sha256_hex(cursor_of_string(secret), name.text + strlen(DOCUMENT_PREFIX));
    return name;
}

static json_t *find(const json_t *all, const char *secret)
{
    json_t *pass = json_object_get(all, name_of(secret).text);

    return json_get_integer(pass, "expires_at_ms") > clock_unix_ms() ? pass : NULL;
}

static int load(const char *name, json_t *session, struct error *err)
{
    if (session)
        json_object_set(sessions, name, session);
    else
        json_object_del(sessions, name);
    return 0;
}

static int commit(const char *name, json_t *session, struct error *err)
{
    int r = fleet_commit(RECORD_KIND, LEDGER_SETTINGS, name, session, load, err);

    /* Another node has deleted it first. */
    return r == -ESTALE && !session ? 0 : r;
}

static void make_secret(const char *prefix, char ret[PASS_SIZE])
{
    text_copy(ret, PASS_SIZE, prefix);
    random_hex(ret + strlen(prefix), 49);
}

/* Takes out one that has expired, or else that key's oldest if it has its most. */
static bool take_surplus(json_t *all, const char *key_digest, struct name *ret)
{
    const char *name, *oldest = NULL, *expired = NULL;
    size_t count = 0;
    json_t *pass;

    json_object_foreach (all, name, pass) {
        if (json_get_integer(pass, "expires_at_ms") <= clock_unix_ms())
            expired = name;
        else if (text_equal(json_get_text(pass, "key"), key_digest) && count++ == 0)
            oldest = name;
    }
    name = expired ?: count >= OF_A_KEY_MAX ? oldest : NULL;
    return name && text_copy(ret->text, sizeof ret->text, name) && json_object_del(all, ret->text) == 0;
}

void link_make(const struct api_key *key, const char *team, const char *parent, char ret[PASS_SIZE])
{
    int64_t now_ms = clock_unix_ms(),
            until_ms =
                parent ? json_get_integer(find(sessions, parent), "expires_at_ms") : now_ms + SESSION_LIFE_MS;

    for (struct name name; take_surplus(links, key->digest, &name);)
        ;
    make_secret("", ret);
    id_add_mark(ret, this_server->config.cluster.node);
    json_object_set_new(links, name_of(ret).text,
                        json_pack("{ss ss sI sI}", "key", key->digest, "team", team, "expires_at_ms",
                                  (json_int_t)now_ms + LINK_LIFE_MS, "until_ms", (json_int_t)until_ms));
}

int session_make(const char *link, char ret[PASS_SIZE], int64_t *ret_expires_at_ms, struct error *err)
{
    _auto_json_ json_t *pass = json_incref(find(links, link));
    const struct api_key *key = key_by_digest(json_get_text(pass, "key"));

    json_object_del(links, name_of(link).text);
    if (!key || !key_is_active(key))
        return error_set(
            err, -EUNAUTHENTICATED,
            "that link has been used, or is older than 5 minutes: \"hutch console\" prints a new one");
    for (struct name name; take_surplus(sessions, key->digest, &name);)
        if (commit(name.text, NULL, err) < 0)
            return err->code;

    *ret_expires_at_ms = json_get_integer(pass, "until_ms");
    make_secret(SESSION_PREFIX, ret);
    return commit(name_of(ret).text,
                  json_pack("{si ss ss sI}", "version", 1, "key", key->digest, "team",
                            json_get_text(pass, "team"), "expires_at_ms", (json_int_t)*ret_expires_at_ms),
                  err);
}

/* The operator as a member of another team. As any key, it is never freed. */
static const struct api_key *as_member_of(const struct api_key *key, const char *team)
{
    static struct list guises = LIST_INIT(guises);

    list_for_each (struct api_key, guise, &guises, link)
        if (text_equal(guise->team, team))
            return guise;

    struct api_key *guise = (struct api_key *)xmemdup(key, sizeof *key);
    text_copy(guise->team, sizeof guise->team, team);
    list_append(&guises, &guise->link);
    return guise;
}

const struct api_key *session_key(const char *session)
{
    const json_t *pass = find(sessions, session);
    const struct api_key *key = key_by_digest(json_get_text(pass, "key"));

    return key && key_permits(key, MAY_OPERATE) ? as_member_of(key, json_get_text(pass, "team")) : key;
}

int session_end(const char *session, struct error *err)
{
    const struct name name = name_of(session);

    json_object_del(sessions, name.text);
    return commit(name.text, NULL, err);
}

int sessions_open(struct error *err)
{
    links = json_object();
    sessions = json_object();
    return fleet_load(RECORD_KIND, LEDGER_SETTINGS, DOCUMENT_PREFIX, load, err);
}
