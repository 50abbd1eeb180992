#include "api/e2b/create_options.h"
#include "api/e2b/handlers.h"
#include "base/hosts.h"
#include "base/text.h"
#include "sandbox/network.h"
#include "sandbox/vault.h"

#include <inttypes.h>
#include <stdio.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define VALUE_SIZE_MAX (64 * KIB)
#define HOSTS_MAX 64
#define METADATA_ENTRIES_MAX 32
#define METADATA_SIZE_MAX (8 * KIB)
#define PAGE_SIZE_MAX 100

static json_t *describe(const struct sealed_secret *secret, bool with_placeholder)
{
    return json_pack("{ss ss sI sO sO so so sb so*}", "secretID", secret->id, "name", secret->name,
                     "currentVersion", (json_int_t)secret->version, "metadata", secret->metadata, "hosts",
                     secret->hosts, "createdAt", json_time(secret->created_at_ms), "updatedAt",
                     json_time(secret->updated_at_ms), "randomizedPlaceholder",
                     !text_equal(secret->name, secret->reference), "placeholder",
                     with_placeholder ? json_sprintf("${e2b.secrets.%s}", secret->reference) : NULL);
}

static int check_name(const char *name, struct error *err)
{
    if (!*name || strlen(name) >= SECRET_NAME_SIZE || name[strspn(name, NAME_CHARACTERS)] ||
        text_after_nocase(name, SECRET_ID_PREFIX))
        return error_set(
            err, -EINVAL,
            "a secret's name must be 1 to %d letters, digits, - and _, and not start with " SECRET_ID_PREFIX,
            SECRET_NAME_SIZE - 1);
    return 0;
}

static int check_hosts(json_t *hosts, struct error *err)
{
    _auto_(hosts_free) struct hosts parsed = {0};
    json_t *host;
    size_t i;

    if (json_array_size(hosts) > HOSTS_MAX)
        return error_set(err, -EINVAL, "a secret may have %d hosts", HOSTS_MAX);
    json_array_foreach (hosts, i, host) {
        if (hosts_add(&parsed, json_string_value(host) ?: "", NULL, err) < 0) {
            error_prepend(err, "hosts");
            return err->code;
        }
        /* What a preset means can change, and a secret's hosts are sealed with it. */
        if (parsed.count != i + 1 || parsed.entries[i].use != USE_FULL)
            return error_set(err, -EINVAL, "a secret's hosts must be names or addresses, not \"%.200s\"",
                             json_string_value(host));
    }
    return 0;
}

static int check_metadata(json_t *metadata, struct error *err)
{
    const char *key;
    json_t *value;
    size_t size = 0;

    json_object_foreach (metadata, key, value)
        size += strlen(key) + json_string_length(value);
    if (json_object_size(metadata) > METADATA_ENTRIES_MAX || size > METADATA_SIZE_MAX)
        return error_set(err, -EINVAL, "a secret's metadata may have %d entries and %llu KiB",
                         METADATA_ENTRIES_MAX, METADATA_SIZE_MAX / KIB);
    return 0;
}

/* What is wrong with JSON is told by quoting it, and this JSON holds the value. */
static int read_body(struct request *request, struct error *err)
{
    if (request_read_json(request, err) < 0 && text_after(err->message, "invalid JSON"))
        return error_set(err, -EINVAL,
                         "the request's body is not valid JSON in UTF-8, or holds a NUL character");
    return json_is_object(request->body) ? 0 : err->code;
}

static int reply_with_secret(struct request *request, const char *id_or_name, int status,
                             bool with_placeholder, struct error *err)
{
    const struct sealed_secret *secret = vault_find(request->team, id_or_name);

    return secret ? replied(http_reply_json(request->http, status, describe(secret, with_placeholder)))
                  : vault_missing(id_or_name, err);
}

static int put(struct request *request, struct secret_change *change, const char *const *known,
               struct error *err)
{
    char id[SECRET_ID_SIZE];

    change->team = request->team;
    if (refuse_other_fields(request->body, "", known, err) < 0 ||
        json_field_string(request->body, "value", &change->value, err) < 0 ||
        json_field_array(request->body, "hosts", &change->hosts, err) < 0 ||
        check_hosts(change->hosts, err) < 0 ||
        json_field_string_map(request->body, "metadata", &change->metadata, err) < 0 ||
        check_metadata(change->metadata, err) < 0)
        return err->code;
    if (!change->value || !*change->value || strlen(change->value) > VALUE_SIZE_MAX)
        return error_set(err, -EINVAL, "a secret's value must have from 1 byte to %llu KiB",
                         VALUE_SIZE_MAX / KIB);
    return vault_put(change, id, err) ?: network_refresh_secrets(request->team, err)
               ?: reply_with_secret(request, id, change->is_new ? 201 : 200, change->is_new, err);
}

int handle_create_secret(struct request *request, struct error *err)
{
    static const char *const known[] = {"name", "value", "metadata", "hosts", "randomizedPlaceholder", NULL};
    struct secret_change change = {.name = "", .is_new = true};

    if (read_body(request, err) < 0 || json_field_string(request->body, "name", &change.name, err) < 0 ||
        check_name(change.name, err) < 0 ||
        json_field_bool(request->body, "randomizedPlaceholder", &change.is_randomized, err) < 0)
        return err->code;
    return put(request, &change, known, err);
}

int handle_update_secret(struct request *request, struct error *err)
{
    static const char *const known[] = {"value", "metadata", "hosts", NULL};

    return read_body(request, err)
               ?: put(request, &(struct secret_change){.name = buffer_text(&request->path_name)}, known, err);
}

int handle_get_secret(struct request *request, struct error *err)
{
    return reply_with_secret(request, buffer_text(&request->path_name), 200,
                             !text_equal(query_get(&request->query, "includePlaceholder") ?: "", "false"),
                             err);
}

int handle_delete_secret(struct request *request, struct error *err)
{
    return vault_delete(request->team, buffer_text(&request->path_name), err)
               ?: network_refresh_secrets(request->team, err) ?: replied(http_reply_empty(request->http, 204));
}

int handle_list_secrets(struct request *request, struct error *err)
{
    int64_t limit = PAGE_SIZE_MAX, from_ms = 0;
    char token[24];

    if (query_get_integer(&request->query, "limit", 1, PAGE_SIZE_MAX, &limit, err) < 0)
        return err->code;
    if (query_get_integer(&request->query, "nextToken", 0, INT64_MAX, &from_ms, err) < 0)
        return error_set(err, -EINVAL, "nextToken must be the X-Next-Token of the page before");

    json_t *page = json_array();
    list_for_each (struct sealed_secret, secret, &vault, link) {
        if (!text_equal(secret->team, request->team) || secret->created_at_ms < from_ms)
            continue;
        if ((int64_t)json_array_size(page) == limit) {
            snprintf(token, sizeof token, "%" PRId64, secret->created_at_ms);
            http_reply_add_header(request->http, "X-Next-Token", token);
            break;
        }
        json_array_append_new(page, describe(secret, true));
    }
    return replied(http_reply_json(request->http, 200, page));
}
