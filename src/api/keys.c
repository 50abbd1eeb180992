#include "api/keys.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "fleet/records.h"
#include "sandbox/teams.h"
#include "store/documents.h"
#include "store/store.h"
#include "wire/sha256.h"

#define BUCKETS 1024
#define KEYS_OF_A_TEAM_MAX 10000
#define SECRET_PREFIX "e2b_"
#define RECORD_KIND "key"
#define ID_PREFIX "key_"

static const char *const scope_names[] = {"run", "approve", "audit", "admin"};

struct list api_keys = LIST_INIT(api_keys);
static struct list buckets[BUCKETS];

const char *permission_name(enum permission permission)
{
    return scope_names[__builtin_ctz(permission)];
}

json_t *permissions_encode(unsigned permissions)
{
    json_t *names = json_array();

    for (size_t i = 0; i < ARRAY_SIZE(scope_names); i++)
        if (permissions & 1U << i)
            json_array_append_new(names, json_string(scope_names[i]));
    return names;
}

int permissions_decode(const json_t *names, unsigned *ret, struct error *err)
{
    *ret = 0;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i)) ?: "";
        size_t bit = 0;

        while (bit < ARRAY_SIZE(scope_names) && strcasecmp(name, scope_names[bit]) != 0)
            bit++;
        if (bit == ARRAY_SIZE(scope_names))
            return error_set(err, -EINVAL, "\"%.100s\" is no scope: use run, approve, audit or admin", name);
        *ret |= 1U << bit;
    }
    return *ret ? 0 : error_set(err, -EINVAL, "a key needs at least one scope");
}

/* Keys are random and long, so a plain digest cannot be searched, and comparing digests tells nothing of one.
 */
static struct list *bucket_of(const char *digest)
{
    struct list *bucket = &buckets[text_hash(digest) % BUCKETS];

    if (!bucket->next)
        list_init(bucket);
    return bucket;
}

const struct api_key *key_by_secret(struct cursor secret)
{
    char digest[KEY_DIGEST_SIZE];

    return key_by_digest(sha256_hex(secret, digest));
}

const struct api_key *key_by_digest(const char *digest)
{
    struct list *bucket = bucket_of(digest);

    list_for_each (struct api_key, key, bucket, in_bucket)
        if (text_equal(key->digest, digest))
            return key;
    return NULL;
}

bool key_is_active(const struct api_key *key)
{
    return !key->revoked_at_ms && (!key->expires_at_ms || key->expires_at_ms > clock_unix_ms());
}

bool key_permits(const struct api_key *key, enum permission permission)
{
    return key->permissions & permission || (permission != MAY_OPERATE && key->permissions & MAY_ADMINISTER);
}

static void add(const struct api_key *pattern)
{
    struct api_key *key = (struct api_key *)xmemdup(pattern, sizeof *pattern);
    struct list *next = &api_keys;

    /* A fleet's come in any order. */
    while (next->previous != &api_keys &&
           container_of(next->previous, struct api_key, link)->created_at_ms > key->created_at_ms)
        next = next->previous;
    key->name = xstrdup(pattern->name);
    list_append(next, &key->link);
    list_append(bucket_of(key->digest), &key->in_bucket);
}

/* Only its revocation can change, and a key whose record is deleted counts as revoked. */
static int load(const char *id, json_t *document, struct error *err)
{
    struct api_key key = {.name = (char *)json_get_text(document, "name"),
                          .created_at_ms = json_get_integer(document, "created_at_ms"),
                          .expires_at_ms = json_get_integer(document, "expires_at_ms"),
                          .revoked_at_ms =
                              document ? json_get_integer(document, "revoked_at_ms") : clock_unix_ms()};

    if (!document || key_by_digest(json_get_text(document, "digest"))) {
        list_for_each (struct api_key, known, &api_keys, link)
            if (text_equal(known->id, id) && !known->revoked_at_ms)
                known->revoked_at_ms = key.revoked_at_ms;
        return 0;
    }
    text_copy(key.id, sizeof key.id, id);
    text_copy(key.team, sizeof key.team, json_get_text(document, "team"));
    text_copy(key.digest, sizeof key.digest, json_get_text(document, "digest"));
    if (permissions_decode(json_object_get(document, "scopes"), &key.permissions, err) < 0) {
        error_prepend(err, "cannot load the key %s", id);
        return err->code;
    }
    add(&key);
    return 0;
}

static int store(const struct api_key *key, struct error *err)
{
    return fleet_commit(RECORD_KIND, LEDGER_KEYS, key->id,
                        json_pack("{ss ss ss so sI sI sI}", "team", key->team, "name", key->name, "digest",
                                  key->digest, "scopes", permissions_encode(key->permissions),
                                  "created_at_ms", (json_int_t)key->created_at_ms, "expires_at_ms",
                                  (json_int_t)key->expires_at_ms, "revoked_at_ms",
                                  (json_int_t)key->revoked_at_ms),
                        load, err);
}

int key_make(const struct api_key *wanted, char ret_secret[API_KEY_SIZE], const struct api_key **ret,
             struct error *err)
{
    struct api_key key = *wanted;
    struct team *team;
    size_t count = 0;

    list_for_each (struct api_key, other, &api_keys, link)
        count += text_equal(other->team, key.team);
    if (count >= KEYS_OF_A_TEAM_MAX)
        return error_set(err, -ERANGE, "team %s has had %d keys, which is the most", key.team,
                         KEYS_OF_A_TEAM_MAX);
    text_copy(key.id, sizeof key.id, ID_PREFIX);
    random_name(key.id + strlen(ID_PREFIX), sizeof key.id - strlen(ID_PREFIX));
    text_copy(ret_secret, API_KEY_SIZE, SECRET_PREFIX);
    random_hex(ret_secret + strlen(SECRET_PREFIX), API_KEY_SIZE - strlen(SECRET_PREFIX));
    sha256_hex(cursor_of_string(ret_secret), key.digest);
    key.created_at_ms = clock_unix_ms();
    if (team_ensure(key.team, &team, err) < 0 || store(&key, err) < 0)
        return err->code;
    *ret = key_by_digest(key.digest);
    return 0;
}

/* It stops working at once, even if that cannot be stored. */
int key_revoke(struct api_key *key, struct error *err)
{
    key->revoked_at_ms = key->revoked_at_ms ?: clock_unix_ms();
    return store(key, err);
}

int keys_open(const char *operators_key, struct error *err)
{
    static struct api_key operators = {
        .id = "operator", .team = DEFAULT_TEAM, .permissions = MAY_ADMINISTER | MAY_OPERATE};

    sha256_hex(cursor_of_string(operators_key), operators.digest);
    list_append(bucket_of(operators.digest), &operators.in_bucket);
    return fleet_load(RECORD_KIND, LEDGER_KEYS, "", load, err);
}
