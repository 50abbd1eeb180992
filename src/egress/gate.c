#include "egress/gate.h"

#include "base/base64.h"
#include "base/memory.h"
#include "base/text.h"
#include "egress/asking.h"
#include "egress/tripwires.h"

#define BODY_SHOWN_MAX (16 * KIB)
#define BODY_START_MS 2000

void gate_ask_about_host(struct connection *connection)
{
    const struct tenant *tenant = connection->tenant;
    const struct attempt *attempt = &connection->attempt;
    const struct rule *rule =
        judge_host(tenant_rulebooks(tenant), attempt, connection->is_resolved ? &connection->resolved : NULL);
    char number[IP_TEXT_SIZE], entry[AUTHORITY_SIZE];
    const char *host = attempt_host(attempt, number);
    _auto_free_ char *why =
        ruling(rule) == RULE_ASK ? xstrdup(rule->text) : xasprintf("%s=ask", tenant->policy.fallback_name);

    connection->awaits_approval = true;
    connection->is_approved = connection_ask(connection, "host", entry_for(host, attempt->port, entry), why,
                                             json_pack("{ss si}", "host", host, "port", attempt->port));
    connection->awaits_approval = false;
}

bool gate_allows_claim(struct connection *connection, const char *name)
{
    const struct attempt claimed = {.name = name, .port = connection->attempt.port, .use = USE_SOME};
    char number[IP_TEXT_SIZE];

    return connection->attempt.name || !rules_name_host(tenant_rulebooks(connection->tenant), &claimed) ||
           verdict_set(&connection->verdict, CAUSE_MISMATCH,
                       "a rule is about %s, so connect to that name and not to %s", name,
                       attempt_host(&connection->attempt, number));
}

/* A web server might make sense of what we cannot read. On other ports, such as git's for SSH, none listens.
 */
bool gate_allows_other_protocol(struct connection *connection)
{
    const struct rule *rule = rule_on_requests_to(tenant_rulebooks(connection->tenant), &connection->attempt);
    uint16_t port = connection->attempt.port;

    return !rule || !(port == HTTP_PORT || port == HTTPS_PORT || rule->hosts.entries[0].port) ||
           verdict_by_rule(&connection->verdict, connection->tenant, "what is not HTTP", rule);
}

static bool scan(struct connection *connection, struct buffer *tail, struct cursor bytes)
{
    return tripwires_scan(connection->tenant, tail, &connection->attempt, bytes) ||
           verdict_by_rule(&connection->verdict, connection->tenant, "", NULL);
}

bool gate_scan_request(struct connection *connection, const struct http_exchange *x)
{
    return scan(connection, NULL, buffer_cursor(&x->request.target)) &&
           scan(connection, NULL, buffer_cursor(&x->request.fields));
}

void gate_read_body_start(struct connection *connection, struct http_exchange *x)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(BODY_START_MS);
    struct cursor piece;
    struct error ignored;

    while (connection->body_start.size <= BODY_SHOWN_MAX && http_request_read(x, &piece, &ignored) > 0 &&
           scan(connection, &connection->scanned_tail, piece))
        buffer_add_cursor(&connection->body_start, piece);
}

/* As the sandbox sent it: with placeholders, and not with secrets. JSON of ours never holds a NUL. */
static json_t *describe_request(const struct connection *connection, const struct http_exchange *x)
{
    struct cursor fields = buffer_cursor(&x->request.fields), rest = buffer_cursor(&connection->body_start),
                  body = cursor_take(&rest, BODY_SHOWN_MAX);
    _auto_buffer_ struct buffer head = {0}, encoded = {0};

    buffer_printf(&head, "%s %s\n", x->request.method, buffer_text(&x->request.target));
    for (struct http_field field; http_next_field(&fields, &field);)
        buffer_printf(&head, "%s: %s\n", field.name, field.value);
    if (memchr(body.data, 0, body.size))
        base64_encode(&encoded, body);
    return json_pack("{so so sb}", "head", json_bytes(buffer_cursor(&head)),
                     encoded.size > 0 ? "bodyBase64" : "body",
                     json_bytes(encoded.size > 0 ? buffer_cursor(&encoded) : body), "bodyIsWhole",
                     rest.size == 0 && http_body_is_read(&x->connection->reader));
}

static const struct rule *judge_each_method(const struct connection *connection,
                                            const struct http_exchange *x)
{
    const struct rulebooks both = tenant_rulebooks(connection->tenant);
    const struct rule *strictest = judge_request(both, &connection->attempt, x->request.method, x->path);
    struct cursor fields = buffer_cursor(&x->request.fields);

    for (struct http_field field; http_next_field(&fields, &field);)
        if (overrides_method(field.name))
            strictest =
                rule_stricter(strictest, judge_request(both, &connection->attempt, field.value, x->path));
    return strictest;
}

/* A lasting decision holds for all requests of the same name. */
static char *name_request(const struct connection *connection, const struct http_exchange *x)
{
    struct cursor fields = buffer_cursor(&x->request.fields);
    char number[IP_TEXT_SIZE], entry[AUTHORITY_SIZE];
    struct buffer name = {0};

    buffer_add_text(&name, x->request.method);
    for (struct http_field field; http_next_field(&fields, &field);)
        if (overrides_method(field.name))
            buffer_printf(&name, " (as %.20s)", field.value);
    buffer_printf(&name, " %s://%s%.*s", connection->guest.is_tls ? "https" : "http",
                  entry_for(attempt_host(&connection->attempt, number), connection->attempt.port, entry),
                  (int)x->path.size, x->path.data);
    return buffer_take_text(&name);
}

bool gate_allows_request(struct connection *connection, struct http_exchange *x)
{
    const struct tenant *tenant = connection->tenant;

    if (!rulebooks_have(tenant_rulebooks(tenant), TOPIC_REQUEST))
        return true;

    const struct rule *rule = judge_each_method(connection, x);
    if (ruling(rule) == RULE_ALLOW || (ruling(rule) == RULE_ASK && tenant->policy.role != ROLE_SANDBOX))
        return true;

    _auto_free_ char *subject = name_request(connection, x);
    if (rule->action == RULE_DENY)
        return verdict_by_rule(&connection->verdict, tenant, subject, rule);

    _auto_free_ char *why = xstrdup(rule->text);
    connection_close_outer(connection);
    gate_read_body_start(connection, x);
    if (connection->is_cut ||
        !connection_ask(connection, "http", subject, why, describe_request(connection, x)))
        return false;
    /* The rules may have changed meanwhile. */
    rule = judge_each_method(connection, x);
    return ruling(rule) != RULE_DENY || verdict_by_rule(&connection->verdict, tenant, subject, rule);
}
