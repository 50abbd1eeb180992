#include "sandbox/vault.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "egress/rules.h"
#include "fleet/records.h"
#include "sandbox/network.h"
#include "store/store.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#define SECRETS_OF_A_TEAM_MAX 1000
#define RANDOM_REFERENCE_SIZE 33
#define RECORD_KIND "secret"

struct list vault = LIST_INIT(vault);
static const struct seal_key *seal_key;
static bool is_open;
static struct lock changing = LOCK_INIT(changing);

static void secret_free(struct sealed_secret **pointer)
{
    struct sealed_secret *secret = take_pointer(pointer);

    if (!secret)
        return;
    list_remove(&secret->link);
    json_decref(secret->hosts);
    json_decref(secret->metadata);
    free(secret->sealed);
    free(secret);
}

static struct sealed_secret *secret_new(const char *id, const char *team, const char *name,
                                        const char *reference)
{
    struct sealed_secret *secret = xcalloc(1, sizeof *secret);

    list_init(&secret->link);
    text_copy(secret->id, sizeof secret->id, id);
    text_copy(secret->team, sizeof secret->team, team);
    text_copy(secret->name, sizeof secret->name, name);
    text_copy(secret->reference, sizeof secret->reference, reference);
    return secret;
}

static void load(const struct secret_row *row)
{
    struct sealed_secret *secret = secret_new(row->id, row->team, row->name, row->reference);

    secret->hosts = json_loads(row->hosts, 0, NULL) ?: json_array();
    secret->metadata = json_loads(row->metadata, 0, NULL) ?: json_object();
    secret->sealed = xstrdup(row->sealed);
    secret->version = row->version;
    secret->created_at_ms = row->created_at_ms;
    secret->updated_at_ms = row->updated_at_ms;
    list_append(&vault, &secret->link);
}

/* Its id is TEAM/NAME, so that two nodes cannot both make one of a name. */
static int apply_record(const char *id, json_t *document, struct error *err)
{
    _auto_free_ char *team = xmemdup(id, strcspn(id, "/"));
    const char *name = id[strlen(team)] ? id + strlen(team) + 1 : "";
    struct sealed_secret *old = vault_find(team, name);

    secret_free(&old);
    if (document) {
        struct sealed_secret *secret =
            secret_new(json_get_text(document, "id"), team, name, json_get_text(document, "reference"));
        struct list *next = &vault;

        secret->hosts = json_incref(json_object_get(document, "hosts")) ?: json_array();
        secret->metadata = json_incref(json_object_get(document, "metadata")) ?: json_object();
        secret->sealed = xstrdup(json_get_text(document, "sealed"));
        secret->version = json_get_integer(document, "version");
        secret->created_at_ms = json_get_integer(document, "created_at_ms");
        secret->updated_at_ms = json_get_integer(document, "updated_at_ms");
        while (next->previous != &vault &&
               container_of(next->previous, struct sealed_secret, link)->created_at_ms >
                   secret->created_at_ms)
            next = next->previous;
        list_append(next, &secret->link);
    }
    return is_open ? network_refresh_secrets(team, err) : 0;
}

static int share(const struct sealed_secret *secret, bool is_deleted, struct error *err)
{
    _auto_free_ char *id = xasprintf("%s/%s", secret->team, secret->name);

    if (is_deleted)
        return fleet_delete(RECORD_KIND, id, err);
    return fleet_put(RECORD_KIND, id,
                     json_pack("{ss ss sO sO ss sI sI sI}", "id", secret->id, "reference", secret->reference,
                               "hosts", secret->hosts, "metadata", secret->metadata, "sealed", secret->sealed,
                               "version", (json_int_t)secret->version, "created_at_ms",
                               (json_int_t)secret->created_at_ms, "updated_at_ms",
                               (json_int_t)secret->updated_at_ms),
                     err);
}

int vault_open(const struct seal_key *public_key, struct error *err)
{
    seal_key = public_key;
    fleet_follow(RECORD_KIND, apply_record);
    is_open = true;
    return fleet_is_member() ? 0 : store_each_secret(load, err);
}

struct sealed_secret *vault_find(const char *team, const char *id_or_name)
{
    list_for_each (struct sealed_secret, secret, &vault, link)
        if (text_equal(secret->team, team) &&
            (strcasecmp(secret->id, id_or_name) == 0 || strcasecmp(secret->name, id_or_name) == 0))
            return secret;
    return NULL;
}

struct sealed_secret *vault_find_reference(const char *team, struct cursor reference)
{
    list_for_each (struct sealed_secret, secret, &vault, link)
        if (text_equal(secret->team, team) && strlen(secret->reference) == reference.size &&
            strncasecmp(secret->reference, (const char *)reference.data, reference.size) == 0)
            return secret;
    return NULL;
}

int vault_missing(const char *id_or_name, struct error *err)
{
    return error_set(err, -ENOENT, "secret \"%.128s\" was not found: \"hutch secret ls\" lists them",
                     id_or_name);
}

static int make_first_version(const struct secret_change *change, struct sealed_secret **ret,
                              struct error *err)
{
    char id[SECRET_ID_SIZE] = SECRET_ID_PREFIX, random[RANDOM_REFERENCE_SIZE];
    int64_t created_at_ms = clock_unix_ms();
    size_t count = 0;

    list_for_each (struct sealed_secret, other, &vault, link) {
        count += text_equal(other->team, change->team);
        created_at_ms = MAX_OF(created_at_ms, other->created_at_ms + 1);
    }
    if (count >= SECRETS_OF_A_TEAM_MAX)
        return error_set(err, -ERANGE, "a team may have %d secrets: delete some", SECRETS_OF_A_TEAM_MAX);

    random_name(id + strlen(id), SANDBOX_ID_SIZE);
    struct sealed_secret *secret = *ret = secret_new(id, change->team, change->name, "");
    for (char *c = secret->name; *c; c++)
        *c = (char)tolower(*c);
    random_name(random, sizeof random);
    if (change->is_randomized)
        snprintf(secret->reference, sizeof secret->reference, RANDOMIZED_REFERENCE "%s", random);
    else
        text_copy(secret->reference, sizeof secret->reference, secret->name);
    secret->created_at_ms = created_at_ms;
    return 0;
}

static int store(const struct sealed_secret *secret, struct error *err)
{
    _auto_buffer_ struct buffer hosts = {0}, metadata = {0};

    json_write(&hosts, secret->hosts);
    json_write(&metadata, secret->metadata);
    return store_put_secret(&(struct secret_row){secret->id, secret->team, secret->name, secret->reference,
                                                 buffer_text(&hosts), buffer_text(&metadata), secret->sealed,
                                                 secret->version, secret->created_at_ms,
                                                 secret->updated_at_ms},
                            err);
}

int vault_put(const struct secret_change *change, char ret_id[SECRET_ID_SIZE], struct error *err)
{
    _auto_lock_ struct lock *held = lock_take(&changing);
    struct sealed_secret *old = vault_find(change->team, change->name);
    _auto_(secret_free) struct sealed_secret *secret = NULL;
    _auto_buffer_ struct buffer sealed = {0};

    if (old && change->is_new)
        return error_set(err, -EEXIST, "secret \"%s\" exists: update it, or choose another name", old->name);
    if (!old && !change->is_new)
        return vault_missing(change->name, err);
    if (old) {
        secret = secret_new(old->id, old->team, old->name, old->reference);
        secret->version = old->version;
        secret->created_at_ms = old->created_at_ms;
    } else if (make_first_version(change, &secret, err) < 0) {
        return err->code;
    }
    secret->hosts = change->hosts || old ? json_incref(change->hosts ?: old->hosts) : json_array();
    secret->metadata =
        change->metadata || old ? json_incref(change->metadata ?: old->metadata) : json_object();
    secret->version++;
    secret->updated_at_ms = MAX_OF(clock_unix_ms(), secret->created_at_ms);

    _auto_json_ json_t *terms = terms_of_secret(secret->team, secret->name, secret->hosts);
    if (seal(seal_key, terms, cursor_of_string(change->value), &sealed, err) < 0)
        return err->code;
    secret->sealed = buffer_take_text(&sealed);
    text_copy(ret_id, sizeof secret->id, secret->id);
    if (fleet_is_member())
        return share(secret, false, err);
    if (store(secret, err) < 0)
        return err->code;
    list_append(old ? &old->link : &vault, &take_pointer(&secret)->link);
    secret_free(&old);
    return 0;
}

int vault_delete(const char *team, const char *id_or_name, struct error *err)
{
    _auto_lock_ struct lock *held = lock_take(&changing);
    struct sealed_secret *secret = vault_find(team, id_or_name);

    if (!secret)
        return vault_missing(id_or_name, err);
    if (fleet_is_member())
        return share(secret, true, err);

    int r = store_delete_secret(secret->id, err);
    if (r == 0)
        secret_free(&secret);
    return r;
}
