#include "api/access.h"
#include "api/e2b/create_options.h"
#include "api/native/handlers.h"
#include "api/recorder.h"
#include "base/clock.h"
#include "base/text.h"

#define NAME_LENGTH_MAX 200
#define LIFE_MAX_S (36500 * 86400LL)

static json_t *time_or_null(int64_t unix_ms)
{
    return unix_ms ? json_time(unix_ms) : json_null();
}

static json_t *describe(const struct api_key *key)
{
    return json_pack("{ss ss ss so ss so so so}", "id", key->id, "team", key->team, "name", key->name,
                     "scopes", permissions_encode(key->permissions), "state",
                     key_is_active(key)   ? "active"
                     : key->revoked_at_ms ? "revoked"
                                          : "expired",
                     "createdAt", json_time(key->created_at_ms), "expiresAt",
                     time_or_null(key->expires_at_ms), "revokedAt", time_or_null(key->revoked_at_ms));
}

static bool may_see(const struct request *request, const struct api_key *key)
{
    return key_permits(request->key, MAY_OPERATE) || text_equal(key->team, request->team);
}

static int read_wish(const struct request *request, struct api_key *ret, struct error *err)
{
    static const char *const known[] = {"team", "name", "scopes", "expiresInSeconds", NULL};
    const char *team = request->team, *name = "";
    int64_t life_s = 0, makers_end_ms = request->key->expires_at_ms;
    json_t *scopes = NULL;

    if (refuse_other_fields(request->body, "", known, err) < 0 ||
        json_field_string(request->body, "team", &team, err) < 0 ||
        json_field_string(request->body, "name", &name, err) < 0 ||
        json_field_array(request->body, "scopes", &scopes, err) < 0 ||
        (scopes && permissions_decode(scopes, &ret->permissions, err) < 0) ||
        json_field_integer(request->body, "expiresInSeconds", 1, LIFE_MAX_S, &life_s, err) < 0 ||
        (!text_equal(team, request->team) && access_require(request, MAY_OPERATE, err) < 0))
        return err->code;
    if (strlen(name) > NAME_LENGTH_MAX || !text_copy(ret->team, sizeof ret->team, team))
        return error_set(err, -EINVAL, "a key's name may have %d bytes, and its team's %d", NAME_LENGTH_MAX,
                         TEAM_SIZE - 1);
    ret->name = (char *)name;
    ret->expires_at_ms = life_s ? clock_unix_ms() + life_s * 1000 : 0;
    /* Or an expiry would mean nothing for a key that can make others. */
    if (makers_end_ms)
        ret->expires_at_ms = MIN_OF(ret->expires_at_ms ?: NEVER, makers_end_ms);
    return 0;
}

int handle_create_key(struct request *request, struct error *err)
{
    struct api_key wanted = {.permissions = MAY_RUN};
    const struct api_key *key;
    char secret[API_KEY_SIZE];

    if (request_read_json(request, err) < 0 || read_wish(request, &wanted, err) < 0 ||
        key_make(&wanted, secret, &key, err) < 0)
        return err->code;
    log_info("%s has made %s for team %s", request->key->id, key->id, key->team);
    request->team = key->team;
    json_object_update_new(recorder_facts(request),
                           json_pack("{ss so so}", "id", key->id, "scopes",
                                     permissions_encode(key->permissions), "expires_at",
                                     time_or_null(key->expires_at_ms)));

    json_t *description = describe(key);
    json_object_set_new(description, "key", json_string(secret));
    return replied(http_reply_json(request->http, 201, description));
}

int handle_list_keys(struct request *request, struct error *err)
{
    json_t *list = json_array();

    list_for_each (struct api_key, key, &api_keys, link)
        if (may_see(request, key))
            json_array_append_new(list, describe(key));
    return replied(http_reply_json(request->http, 200, list));
}

int handle_revoke_key(struct request *request, struct error *err)
{
    list_for_each (struct api_key, key, &api_keys, link) {
        if (!may_see(request, key) || !text_equal(key->id, buffer_text(&request->path_name)))
            continue;
        log_info("%s has revoked %s of team %s", request->key->id, key->id, key->team);
        request->team = key->team;
        return key_revoke(key, err) ?: replied(http_reply_empty(request->http, 204));
    }
    /* Not quoted, since it may be a key itself. */
    return error_set(err, -ENOENT, "no key has that id: \"hutch key ls\" lists them");
}
