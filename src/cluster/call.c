#include "cluster/call.h"

#include "base/memory.h"
#include "base/text.h"
#include "cluster/status.h"
#include "fleet/headers.h"
#include "http/relay.h"
#include "wire/sha256.h"

#include <strings.h>

#define TEAMS_KEPT 100000
#define TEAMS_KEPT_MS 60000
#define LOOKUP_MS 10000

void call_free(struct call *call)
{
    buffer_free(&call->id);
    buffer_free(&call->name);
    buffer_free(&call->item);
    query_free(&call->query);
    buffer_free(&call->fields);
    buffer_wipe(&call->body);
}

int call_read_body(struct call *call, size_t limit, struct error *err)
{
    if (call->is_repeatable)
        return 0;
    if (http_request_read_all(call->http, limit, &call->body, err) < 0)
        return err->code;
    call->is_repeatable = true;
    return 0;
}

char *call_body_text(const struct call *call, const char *field)
{
    _auto_json_ json_t *body = NULL;
    struct error ignored;

    json_parse(buffer_cursor(&call->body), &body, &ignored);
    return xstrdup(json_get_text(body, field));
}

const char *call_secret(const struct call *call)
{
    const struct http_head *head = &call->http->request;

    return http_header(head, "X-API-Key") ?: text_after_nocase(http_header(head, "Authorization") ?: "", "Bearer ") ?: "";
}

static int ask_for_team(struct call *call, struct error *err)
{
    _auto_choice_ struct choice choice = choice_of_home(call_secret(call));

    fleet_has_no_node(err);
    for (size_t i = 0; i < MIN_OF(choice.count, (size_t)3); i++) {
        _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(LOOKUP_MS);
        _auto_answer_ struct answer answer = {0};

        if (node_call(choice.items[i].node, "POST", "caller",
                      json_pack("{so}", "secret", json_text(call_secret(call))), &answer) == 0) {
            text_copy(call->team, sizeof call->team, json_get_text(answer.json, "team"));
            return 0;
        }
        *err = answer.failure;
    }
    return err->code = -EHOSTUNREACH;
}

/* A key never changes its team, but may be revoked or expire. */
int call_find_team(struct call *call, struct error *err)
{
    static json_t *by_digest;
    static int64_t kept_since_ms, kept_at_revision;
    char digest[SHA256_HEX_SIZE];

    if (*call->team || !*call_secret(call))
        return 0;
    if (!by_digest || json_object_size(by_digest) >= TEAMS_KEPT || kept_at_revision != revision_newest() ||
        clock_monotonic_ms() - kept_since_ms > TEAMS_KEPT_MS) {
        json_decref(by_digest);
        by_digest = json_object();
        kept_since_ms = clock_monotonic_ms();
        kept_at_revision = revision_newest();
    }
    sha256_hex(cursor_of_string(call_secret(call)), digest);
    text_copy(call->team, sizeof call->team, json_get_text(by_digest, digest));
    if (*call->team)
        return 0;
    if (ask_for_team(call, err) < 0)
        return err->code;
    if (*call->team)
        json_object_set_new(by_digest, digest, json_string(call->team));
    return 0;
}

struct question call_question(const struct call *call)
{
    const struct http_head *head = &call->http->request;

    return (struct question){.method = text_equal(head->method, "HEAD") ? "GET" : head->method,
                             .target = buffer_text(&head->target),
                             .host = http_header(head, "Host"),
                             .fields = buffer_cursor(&call->fields),
                             .body = buffer_cursor(&call->body)};
}

int call_reply_with(struct call *call, const struct answer *answer)
{
    struct cursor fields = buffer_cursor(&answer->head.fields);

    for (struct http_field field; http_next_field(&fields, &field);)
        if (!http_is_hop_by_hop(&answer->head, field.name) &&
            !text_after_nocase(field.name, FLEET_HEADER_PREFIX))
            http_reply_add_header(call->http, field.name, field.value);
    http_reply_add_header(call->http, HEADER_NODE, answer->node->name);
    http_reply(call->http, answer->head.status, NULL, buffer_cursor(&answer->body));
    return 0;
}

void call_allow_origin(struct call *call)
{
    if (!http_header(&call->http->request, "Origin"))
        return;
    http_reply_add_header(call->http, "Access-Control-Allow-Origin", "*");
    http_reply_add_header(call->http, "Access-Control-Expose-Headers", "*");
}

int call_reply_json(struct call *call, json_t *value)
{
    call_allow_origin(call);
    http_reply_json(call->http, 200, value);
    return 0;
}

int node_is_away(const struct node *node, const char *what, const char *name, struct error *err)
{
    return error_set(err, -EHOSTUNREACH,
                     "%s \"%.100s\" is on node %.100s, which %s: try again when that is back", what, name,
                     node->name, *node->pod ? "does not answer" : "has no pod of hutch");
}

int fleet_has_no_node(struct error *err)
{
    return error_set(err, -EHOSTUNREACH, "the fleet has no node: \"kubectl get pods\" shows why");
}
