/* HTTP, plain or in opened TLS: each request is judged, given its secrets, and written anew. */
#include "egress/connection.h"

#include "base/memory.h"
#include "base/text.h"
#include "egress/gate.h"
#include "egress/proxy.h"
#include "egress/pump.h"
#include "egress/tripwires.h"
#include "http/relay.h"
#include "http/server.h"

#include <openssl/ssl.h>
#include <strings.h>

#define HANDSHAKE_MS 20000
#define REFUSAL_MS 10000
#define ROOMY_CONNECTIONS_MAX 16

struct forwarding {
    struct connection *connection;
    struct http_reader replies;
    struct masker *masker; /* of the request under way */
};

/* A copy, since an update of the policy may replace the connection's while we write. */
static void reply_with_verdict(struct http_exchange *x, struct verdict verdict)
{
    _auto_free_ char *text = xasprintf("hutch: %s", verdict.reason);
    _auto_free_ char *line = xasprintf("%s\n", text);

    /* apt shows only the status line, npm only this header, and git only the body. */
    x->reason = text;
    x->must_close = true;
    buffer_truncate(&x->reply_fields, 0);
    http_reply_add_header(x, "npm-notice", text);
    http_reply(x, verdict.cause == CAUSE_UNREACHABLE ? 502 : 403, "text/plain; charset=utf-8",
               cursor_of_string(line));
}

bool overrides_method(const char *header)
{
    return http_names_are_alike(header, "X-HTTP-Method-Override") ||
           http_names_are_alike(header, "X-HTTP-Method") || http_names_are_alike(header, "X-Method-Override");
}

static enum use use_of(const struct http_head *request)
{
    struct cursor fields = buffer_cursor(&request->fields);

    for (struct http_field field; http_next_field(&fields, &field);)
        if (overrides_method(field.name))
            return USE_FULL;
    if (request->upgrade && http_header_has_token(request, "Upgrade", "websocket"))
        return USE_FULL;
    if (text_equal(request->method, "POST"))
        return USE_POST;
    return (text_equal(request->method, "GET") || text_equal(request->method, "HEAD")) &&
                   request->body_length == 0
               ? USE_READ
               : USE_FULL;
}

/* Even by number, a secret or a read-only entry is for that host and not for its neighbours on the server. */
static bool host_agrees(struct connection *connection, const char *host, bool is_opened)
{
    struct address asked = {0};
    char number[IP_TEXT_SIZE];

    if (host && !host_parse(host, &asked))
        return verdict_set(&connection->verdict, CAUSE_MISMATCH, "the Host header \"%.100s\" is no host",
                           host);
    if (!connection->attempt.name && host && (is_opened || !connection_judge(connection, USE_FULL, NULL)) &&
        !text_equal(asked.host, ip_format(&connection->attempt.ip, number)))
        return verdict_set(&connection->verdict, CAUSE_MISMATCH,
                           "the Host header is \"%.100s\" on a connection to %s", host, number);
    return !host || connection_agrees_with(connection, "the Host header", asked.host);
}

static bool verify_server(struct connection *connection)
{
    char number[IP_TEXT_SIZE];
    const char *host = attempt_host(&connection->attempt, number);
    struct error err;

    return connection->greeting.protocol != PROTOCOL_TLS ||
           tls_connect(connection->tenant->egress->roots, host, &connection->outer, &err) == 0 ||
           verdict_set(&connection->verdict, CAUSE_UNREACHABLE, "%s is allowed, but its TLS failed: %s", host,
                       err.message);
}

/* After a request has waited for its approval. */
static bool dial_again(struct forwarding *forwarding)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(HANDSHAKE_MS);
    struct connection *connection = forwarding->connection;

    if (!connection_dial(connection) || !verify_server(connection))
        return false;
    http_reader_free(&forwarding->replies);
    http_reader_init(&forwarding->replies, connection->outer, HTTP_RESPONSE);
    return true;
}

static bool pass_gate(struct forwarding *forwarding, struct http_exchange *x)
{
    struct connection *connection = forwarding->connection;
    enum use use = use_of(&x->request);
    const char *target = buffer_text(&x->request.target);

    return gate_scan_request(connection, x) &&
           host_agrees(connection, http_header(&x->request, "Host"), connection->guest.is_tls) &&
           connection_judge(connection, use, target) && gate_allows_request(connection, x) &&
           (connection->outer || (dial_again(forwarding) && connection_judge(connection, use, target)));
}

static bool admit(struct connection *connection, struct http_exchange *x, struct outgoing *outgoing)
{
    const struct tenant *tenant = connection->tenant;
    const struct attempt *attempt = &connection->attempt;
    struct attempt request = *attempt;
    bool is_tls = connection->guest.is_tls;
    char number[IP_TEXT_SIZE];
    struct error err;

    request.use = use_of(&x->request);
    request.path = buffer_text(&x->request.target);
    if (policy_reads_mirrors(&tenant->policy))
        logins_apply(&tenant->egress->logins, &request, is_tls, &x->request, outgoing);

    /* A rule may hold a credential as it is, which must not leave the operator's network in the clear. */
    bool may_carry_rule = is_tls || (connection->is_resolved && !tenant_uses_proxy_for(tenant, attempt) &&
                                     bounds_keep_closed(&tenant->egress->bounds, &connection->resolved));
    json_t *rule = rules_find(&tenant->policy.rules, attempt);
    if (outgoing_make(&tenant->secrets, rule && may_carry_rule ? rule : NULL, attempt, is_tls, &x->request,
                      outgoing, &err) < 0)
        return verdict_set(&connection->verdict, CAUSE_SECRET, "the request to %s was not sent: %s",
                           attempt_host(attempt, number), err.message);
    if (connection->outer_is_to_proxy)
        proxy_add_login(&tenant->egress->handover->config.egress.upstream_proxy, &outgoing->own_fields,
                        &outgoing->masker);
    if (text_equal(x->request.method, "TRACE") && (outgoing->own_fields.size > 0 || outgoing->used.size > 0))
        return verdict_set(&connection->verdict, CAUSE_SECRET,
                           "TRACE would show what hutch adds to requests to %s: use another method",
                           attempt_host(attempt, number));

    const struct preset *preset = bounds_package_preset(&tenant->egress->bounds, attempt);
    return verdict_set(&connection->verdict, CAUSE_NONE, "%s%s%s%s", x->request.method,
                       outgoing->used.size > 0 ? WITH_SECRET : "", buffer_text(&outgoing->used),
                       preset && !hosts_match(&preset->hosts, &request) ? BEYOND_PRESET : "");
}

static void mask_head(struct http_head *head, void *argument)
{
    const struct forwarding *forwarding = argument;

    masker_overwrite(forwarding->masker, &head->reason);
    masker_overwrite(forwarding->masker, &head->fields);
}

static struct cursor mask_body(struct cursor piece, void *forwarding)
{
    return masker_pass(((struct forwarding *)forwarding)->masker, piece);
}

static bool holds_masked_bytes(void *forwarding)
{
    return masker_holds_bytes(((struct forwarding *)forwarding)->masker);
}

static int64_t splice_body(int64_t most, void *forwarding)
{
    return pump_splice_inward(((struct forwarding *)forwarding)->connection, most);
}

static bool may_send(struct cursor piece, void *forwarding)
{
    struct connection *connection = ((struct forwarding *)forwarding)->connection;

    return tripwires_scan(connection->tenant, &connection->scanned_tail, &connection->attempt, piece);
}

/* Where it was meant to go matters less than that a canary was in it. */
static void refuse_scanned(struct connection *connection, struct http_exchange *x)
{
    const struct verdict verdict = connection->verdict;

    if (connection->tenant->canaries.longest > 0)
        gate_read_body_start(connection, x);
    reply_with_verdict(x, verdict);
}

static int relay(struct forwarding *forwarding, struct http_exchange *x, struct outgoing *outgoing,
                 struct error *err)
{
    struct connection *connection = forwarding->connection;
    char number[IP_TEXT_SIZE];
    const char *own_host = attempt_host(&connection->attempt, number);
    _auto_free_ char *prefix = connection->outer_is_to_proxy ? xasprintf("http://%s", own_host) : NULL;
    bool passes_untouched = !x->connection->is_tls && outgoing->masker.longest == 0;

    forwarding->masker = &outgoing->masker;
    return http_relay(
        x,
        &(struct http_relay){.upstream = connection->outer,
                             .kept_reader = &forwarding->replies,
                             .roomy = connection->tenant->connection_count <= ROOMY_CONNECTIONS_MAX,
                             .keeps_ending = true,
                             .target_prefix = prefix,
                             .host = http_header(&x->request, "Host") ?: own_host,
                             .fields = buffer_cursor(&outgoing->fields),
                             .own_fields = buffer_cursor(&outgoing->own_fields),
                             .edit_reply_head = mask_head,
                             .edit_reply_body = mask_body,
                             .holds_reply_bytes = holds_masked_bytes,
                             .splice_reply_body = passes_untouched ? splice_body : NULL,
                             .body_start = buffer_cursor(&connection->body_start),
                             .may_send = may_send,
                             .argument = forwarding},
        err);
}

static void forward_request(struct http_exchange *x, void *argument)
{
    struct forwarding *forwarding = argument;
    struct connection *connection = forwarding->connection;
    _auto_(outgoing_free) struct outgoing outgoing = {0};
    char number[IP_TEXT_SIZE];
    struct error err;

    bool is_admitted = pass_gate(forwarding, x) && admit(connection, x, &outgoing);
    if (!connection->is_cut || connection->verdict.cause == CAUSE_RULE)
        report_decision(connection->tenant, "http", &connection->attempt, &connection->verdict);
    if (connection->is_cut)
        return;
    if (!is_admitted) {
        refuse_scanned(connection, x);
        return;
    }

    /* While it is under way, an update must still allow this request, and not just some. */
    connection->attempt.use = use_of(&x->request);
    connection->attempt.path = buffer_text(&x->request.target);

    int r = relay(forwarding, x, &outgoing, &err);
    buffer_free(&connection->body_start);
    connection->attempt.use = USE_SOME;
    connection->attempt.path = NULL;
    /* A server that just closed is passed on as such, since clients know when to try again. */
    if (x->status || (r != -EBADMSG && r != -EMSGSIZE))
        return;
    verdict_set(&connection->verdict, CAUSE_UNREACHABLE, "%s gave no usable answer: %s",
                attempt_host(&connection->attempt, number),
                r == -EBADMSG ? "it is not HTTP/1.1" : err.message);
    report_decision(connection->tenant, "http", &connection->attempt, &connection->verdict);
    reply_with_verdict(x, connection->verdict);
}

static void refuse_malformed(struct http_exchange *x, const struct error *err)
{
    struct connection *connection = container_of(x->connection, struct connection, guest);
    char number[IP_TEXT_SIZE];

    if (connection->verdict.cause == CAUSE_NONE) {
        verdict_set(&connection->verdict, CAUSE_MISMATCH,
                    "only plain HTTP/1.1 requests can be checked and passed on to %s: %s",
                    attempt_host(&connection->attempt, number), err->message);
        report_decision(connection->tenant, "http", &connection->attempt, &connection->verdict);
    }
    reply_with_verdict(x, connection->verdict);
}

static int open_guest_side(struct connection *connection)
{
    struct http_connection *guest = &connection->guest;
    char number[IP_TEXT_SIZE];
    const char *host = attempt_host(&connection->attempt, number);
    struct error err;

    guest->refuse_malformed = refuse_malformed;
    guest->is_tls = connection->greeting.protocol == PROTOCOL_TLS;
    if (guest->is_tls &&
        tls_accept_as(connection->tenant->egress->authority, host, &guest->stream, &err) < 0) {
        if (connection->verdict.cause != CAUSE_NONE || err.code != -EPROTO)
            return err.code;
        verdict_set(&connection->verdict, CAUSE_UNREACHABLE,
                    "a program refused hutch's certificate for %s: have it trust $SSL_CERT_FILE", host);
        report_decision(connection->tenant, "tcp", &connection->attempt, &connection->verdict);
        return err.code;
    }
    http_reader_init(&guest->reader, guest->stream, HTTP_REQUEST);
    return 0;
}

static void refuse_request(struct http_exchange *x, void *connection)
{
    if (gate_scan_request(connection, x))
        refuse_scanned(connection, x);
}

/* For the rest, a denied HTTPS request must fail as it does at any other host. */
static void refuse_request_of_installer(struct http_exchange *x, void *connection)
{
    static const char *const installers[] = {"pip/", "uv/", "npm/", "pnpm/", "yarn/", "Bun/", "Debian APT"};
    const char *agent = http_header(&x->request, "User-Agent") ?: "";

    for (size_t i = 0; i < ARRAY_SIZE(installers); i++)
        if (text_after(agent, installers[i]))
            refuse_request(x, connection);
}

static void send_alert(struct connection *connection)
{
    const uint8_t alert[] = {SSL3_RT_ALERT,
                             TLS1_2_VERSION_MAJOR,
                             TLS1_2_VERSION_MINOR,
                             0,
                             2,
                             SSL3_AL_FATAL,
                             connection->verdict.cause == CAUSE_UNREACHABLE ? SSL_AD_INTERNAL_ERROR
                                                                            : SSL_AD_ACCESS_DENIED};

    if (stream_write(connection->guest.stream, cursor_of(alert, sizeof alert)) == 0)
        http_linger(&connection->guest);
}

void connection_refuse(struct connection *connection)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(REFUSAL_MS);
    bool is_tls = connection->greeting.protocol == PROTOCOL_TLS;

    if (is_tls && (connection->verdict.cause == CAUSE_MISMATCH ||
                   !bounds_package_preset(&connection->tenant->egress->bounds, &connection->attempt)))
        send_alert(connection);
    else if (!is_tls && connection->greeting.protocol != PROTOCOL_HTTP)
        connection_cut(connection);
    else if (open_guest_side(connection) == 0)
        http_serve_request(&connection->guest, is_tls ? refuse_request_of_installer : refuse_request,
                           connection);
}

/* The server first, so that one that cannot be verified fails the guest's handshake too. */
static bool open_both_sides(struct connection *connection)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(HANDSHAKE_MS);

    if (verify_server(connection))
        return open_guest_side(connection) == 0;
    if (connection->is_cut)
        return false;
    connection->is_judged = false;
    report_decision(connection->tenant, "tcp", &connection->attempt, &connection->verdict);
    fiber_set_deadline(outer);
    connection_refuse(connection);
    return false;
}

/* The two connections end together, so the guest's client sees a server that closes as it would without us.
 */
static bool await_request(struct connection *connection)
{
    if (!connection->outer)
        return false;
    socket_cancel_on_hangup(connection->outer_socket, connection->fiber);

    int r = http_await_message(&connection->guest.reader);
    socket_cancel_on_hangup(connection->outer_socket, NULL);
    return r > 0 && !connection->is_cut;
}

void connection_forward_http(struct connection *connection)
{
    struct forwarding forwarding = {.connection = connection};

    if (!open_both_sides(connection))
        return;
    http_reader_init(&forwarding.replies, connection->outer, HTTP_RESPONSE);
    while (await_request(connection) && http_serve_request(&connection->guest, forward_request, &forwarding))
        http_reader_free(&forwarding.replies);
    http_reader_free(&forwarding.replies);
}
