#include "egress/connection.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "egress/asking.h"
#include "egress/dns_server.h"
#include "egress/gate.h"
#include "egress/pump.h"
#include "egress/tripwires.h"

#include <inttypes.h>
#include <netinet/tcp.h>

/* Each has up to three fibers, and each of those two of the process's 65,530 mappings. */
#define CONNECTIONS_OF_ALL_MAX 8000
#define SPARE_DESCRIPTORS 256
#define GREETING_SIZE_MAX (32 * KIB)
#define GREETING_PIECES_MAX 64
#define HELLO_MS 10000
#define METHOD_MS 1000
/* How long a client that is to be refused has to show which protocol it would understand. */
#define REFUSAL_PATIENCE_MS 400
/* On the web's ports it is sure to speak first, but some load their roots only once they have connected. */
#define WEB_REFUSAL_PATIENCE_MS 3000

static size_t connections_of_all;

static size_t capacity(const struct egress *egress)
{
    size_t limit = egress->descriptor_limit,
           taken = SPARE_DESCRIPTORS + egress->tenant_count * CAPTURE_FD_COUNT;

    return limit > taken ? MIN_OF((limit - taken) / 2, (size_t)CONNECTIONS_OF_ALL_MAX) : 0;
}

void connection_cut(struct connection *connection)
{
    connection->is_cut = true;
    socket_reset(connection->guest.socket);
    if (connection->outer_socket)
        socket_reset(connection->outer_socket);
    if (connection->fiber)
        fiber_cancel(connection->fiber);
}

void connections_cut_all(struct tenant *tenant)
{
    list_for_each (struct connection, connection, &tenant->connections, link)
        connection_cut(connection);
}

bool connection_judge(struct connection *connection, enum use use, const char *path)
{
    struct attempt attempt = connection->attempt;

    attempt.use = use;
    attempt.path = path;

    const struct ip *resolved = connection->is_resolved ? &connection->resolved : NULL;
    enum cause cause = tenant_judge(connection->tenant, &attempt, resolved, connection->is_approved);
    char number[IP_TEXT_SIZE];
    if (cause == CAUSE_RULE && resolved)
        return verdict_by_rule(&connection->verdict, connection->tenant, attempt_host(&attempt, number),
                               judge_host(tenant_rulebooks(connection->tenant), &attempt, resolved));
    /* Under the server's `public`, only the address can be allowed. */
    if (cause == CAUSE_DENY_OUT && attempt.name && connection->is_resolved &&
        connection->tenant->policy.role == ROLE_SANDBOX)
        return verdict_set(&connection->verdict, cause,
                           "%s is at %s, which is in denyOut: to reach it, run \"hutch allow %s %s\"",
                           attempt.name, ip_format(&connection->resolved, number), connection->tenant->id,
                           number);
    return verdict_explain(&connection->verdict, connection->tenant, &attempt, cause);
}

static bool is_to_be_opened(const struct connection *connection)
{
    const struct tenant *tenant = connection->tenant;

    return connection->attempt.use != USE_FULL || rules_find(&tenant->policy.rules, &connection->attempt) ||
           secrets_have_placeholder_for(&tenant->secrets, &connection->attempt) ||
           rule_on_requests_to(tenant_rulebooks(tenant), &connection->attempt) ||
           (policy_reads_mirrors(&tenant->policy) &&
            logins_need_opened_tls(&tenant->egress->logins, &connection->attempt));
}

void connections_judge_again(struct tenant *tenant, bool proxy_changed)
{
    list_for_each (struct connection, connection, &tenant->connections, link) {
        if (connection->awaits_approval &&
            (connection_judge(connection, USE_SOME, NULL) || connection->verdict.cause != CAUSE_UNAPPROVED))
            asking_give_up(connection);
        if (!connection->is_judged || connection->is_cut)
            continue;
        /* A new rule or secret holds only on a connection that is opened. */
        bool is_outdated =
            proxy_changed ||
            (connection->is_relayed && connection->greeting.protocol == PROTOCOL_OTHER &&
             !gate_allows_other_protocol(connection)) ||
            (connection->greeting.has_name && !gate_allows_claim(connection, connection->greeting.name)) ||
            (connection->is_relayed && connection->greeting.protocol == PROTOCOL_TLS &&
             is_to_be_opened(connection));
        if (connection_judge(connection, connection->attempt.use, connection->attempt.path) && !is_outdated)
            continue;
        if (connection->verdict.cause != CAUSE_NONE)
            report_decision(tenant, "tcp", &connection->attempt, &connection->verdict);
        connection_cut(connection);
    }
}

bool connection_agrees_with(struct connection *connection, const char *what, const char *host)
{
    if (!connection->attempt.name)
        return gate_allows_claim(connection, host);
    if (text_equal(host, connection->name))
        return true;
    return verdict_set(&connection->verdict, CAUSE_MISMATCH,
                       "%s is \"%.100s\" on a connection to %s: connect to that name itself", what, host,
                       connection->name);
}

static bool has_sent_all(struct connection *connection)
{
    const struct tenant *tenant = connection->tenant;
    char limit[SIZE_TEXT_SIZE];

    return tenant->sent >= tenant->limits.sent &&
           !verdict_set(&connection->verdict, CAUSE_LIMIT,
                        "the sandbox has sent %s, the limit of egress.max_sent or hutch.egress_sent_mb",
                        units_format_size(tenant->limits.sent, limit));
}

int connection_spend(struct connection *connection, size_t size)
{
    struct tenant *tenant = connection->tenant;
    uint64_t before = tenant->sent;

    if (connection->is_cut)
        return -ECONNRESET;
    tenant->sent = MIN_OF(tenant->sent + size, MAX_OF(tenant->sent, tenant->limits.sent));
    report_soon(tenant);
    if (!tripwires_note_sent(tenant, before))
        return -ECONNRESET;
    if (!has_sent_all(connection))
        return 0;
    report_decision(tenant, "tcp", &connection->attempt, &connection->verdict);
    connections_cut_all(tenant);
    return -EDQUOT;
}

/* Leaves the bytes unread. A client that says nothing in time, or closes, speaks some other protocol. */
static void read_greeting(struct connection *connection)
{
    struct socket *socket = connection->guest.socket;
    struct greeting *greeting = &connection->greeting;
    uint8_t first;

    if (greeting->protocol == PROTOCOL_HTTP || greeting->protocol == PROTOCOL_TLS ||
        socket_peek(socket, &first) <= 0)
        return;

    _auto_free_ uint8_t *bytes = xmalloc(GREETING_SIZE_MAX);
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(first < ' ' ? HELLO_MS : METHOD_MS);
    size_t seen = 0;
    for (int i = 0; i < GREETING_PIECES_MAX && seen < GREETING_SIZE_MAX && (i == 0 || greeting->wants_more);
         i++) {
        ssize_t n = socket_peek_beyond(socket, seen, bytes, GREETING_SIZE_MAX);

        if (n <= (ssize_t)seen)
            return;
        greeting_parse(cursor_of(bytes, seen = (size_t)n), greeting);
    }
}

static void read_greeting_briefly(struct connection *connection)
{
    bool is_web = connection->attempt.port == HTTP_PORT || connection->attempt.port == HTTPS_PORT;
    _auto_(fiber_restore_deadline) int64_t outer =
        fiber_limit_time(is_web ? WEB_REFUSAL_PATIENCE_MS : REFUSAL_PATIENCE_MS);

    read_greeting(connection);
}

static bool find_name(struct connection *connection)
{
    uint32_t address = ip_last_four(&connection->attempt.ip);
    char number[IP_TEXT_SIZE];

    if (connection->attempt.name || !is_stand_in(address))
        return true;
    read_greeting_briefly(connection);
    if (!name_is_valid(connection->greeting.name) || !could_stand_for(address, connection->greeting.name))
        return verdict_set(&connection->verdict, CAUSE_MISMATCH,
                           "%s stands for no name: look the name up again",
                           ip_format(&connection->attempt.ip, number));
    if (!dns_is_within_rate(connection->tenant, &connection->verdict))
        return false;
    text_copy(connection->name, sizeof connection->name, connection->greeting.name);
    connection->attempt.name = connection->name;
    return true;
}

static bool accept_greeting(struct connection *connection, bool server_has_spoken)
{
    const struct greeting *greeting = &connection->greeting;
    char number[IP_TEXT_SIZE];
    const char *host = attempt_host(&connection->attempt, number);

    if (greeting->protocol == PROTOCOL_BROKEN_TLS)
        return verdict_set(&connection->verdict, CAUSE_MISMATCH,
                           "the TLS hello to %s cannot be read: it may have %llu KiB, sent within %d s", host,
                           GREETING_SIZE_MAX / KIB, HELLO_MS / 1000);
    if (greeting->protocol == PROTOCOL_TLS && greeting->has_name &&
        !connection_agrees_with(connection, "the TLS server name", greeting->name))
        return false;
    if (server_has_spoken && (greeting->protocol == PROTOCOL_HTTP ||
                              (greeting->protocol == PROTOCOL_TLS && is_to_be_opened(connection))))
        return verdict_set(&connection->verdict, CAUSE_UNREACHABLE, "%s does not speak HTTP on this port",
                           host);
    if (greeting->protocol == PROTOCOL_OTHER && !gate_allows_other_protocol(connection))
        return false;
    if (greeting->protocol != PROTOCOL_HTTP && connection->outer_is_to_proxy)
        return verdict_set(&connection->verdict, CAUSE_UNREACHABLE,
                           "only HTTP goes through egress.upstream_proxy to port 80 of %s", host);
    return connection_judge(connection, greeting->protocol == PROTOCOL_OTHER ? USE_FULL : USE_SOME, NULL);
}

static bool judge_and_dial(struct connection *connection)
{
    connection->is_judged = connection_judge(connection, USE_SOME, NULL) && !has_sent_all(connection);
    return connection->is_judged = connection->is_judged && connection_dial(connection);
}

/* A rule about an address asks only once the name is resolved. */
static bool open_outer(struct connection *connection)
{
    while (!judge_and_dial(connection)) {
        if (connection->verdict.cause != CAUSE_UNAPPROVED)
            return false;
        gate_ask_about_host(connection);
        if (connection->verdict.cause != CAUSE_NONE)
            return false;
    }
    return true;
}

/* Returns false if it is to be refused. */
static bool carry(struct connection *connection)
{
    _auto_(pump_stop) struct pump inward = {0};

    if (!find_name(connection) || !open_outer(connection))
        return false;
    if (connection_judge(connection, USE_FULL, NULL))
        connection->attempt.use = USE_FULL;
    connection_judge(connection, USE_SOME, NULL);
    report_decision(connection->tenant, "tcp", &connection->attempt, &connection->verdict);

    /* In some protocols the server speaks first. */
    if (connection->attempt.use == USE_FULL)
        pump_start_inward(&inward, connection);
    read_greeting(connection);
    /* Closed without a word, as a port check is. */
    if (connection->attempt.use != USE_FULL && socket_peek(connection->guest.socket, &(uint8_t){0}) <= 0)
        return true;
    if (connection->is_cut || !accept_greeting(connection, inward.moved > 0))
        return connection->is_cut;

    if (connection->greeting.protocol == PROTOCOL_HTTP ||
        (connection->greeting.protocol == PROTOCOL_TLS && is_to_be_opened(connection))) {
        pump_stop(&inward);
        connection_forward_http(connection);
    } else {
        connection->attempt.use = USE_FULL;
        connection->is_relayed = true;
        if (!inward.connection)
            pump_start_inward(&inward, connection);
        pump_outward(connection, &inward);
    }
    return true;
}

void connection_close_outer(struct connection *connection)
{
    connection->outer_socket = NULL;
    stream_free(&connection->outer);
}

static void serve(void *argument)
{
    _auto_free_ struct connection *connection = argument;
    _auto_(tenant_unref) struct tenant *tenant = connection->tenant;

    connection->fiber = fiber_current();
    if (tenant->policy.role == ROLE_PULL) {
        connection_serve_pull(connection);
    } else if (connection->attempt.port == DNS_PORT) {
        dns_serve_stream(tenant, connection->guest.stream);
    } else if (!connection->is_cut && !carry(connection) && !connection->is_cut) {
        connection->is_judged = false;
        connection_close_outer(connection);
        report_decision(tenant, "tcp", &connection->attempt, &connection->verdict);
        read_greeting_briefly(connection);
        connection_refuse(connection);
    }
    list_remove(&connection->link);
    tenant->connection_count--;
    connections_of_all--;
    connection_close_outer(connection);
    buffer_free(&connection->body_start);
    buffer_free(&connection->scanned_tail);
    http_reader_free(&connection->guest.reader);
    stream_free(&connection->guest.stream);
}

static void note_destination(struct connection *connection, int fd)
{
    struct sockaddr_in wanted = {.sin_family = AF_INET};

    getsockname(fd, (struct sockaddr *)&wanted, &(socklen_t){sizeof wanted});
    connection->attempt.port = ip_from_sockaddr((struct sockaddr *)&wanted, &connection->attempt.ip);
    connection->attempt.use = USE_SOME;

    const char *name = stand_ins_find(&connection->tenant->stand_ins, ip_last_four(&connection->attempt.ip));
    if (name && text_copy(connection->name, sizeof connection->name, name))
        connection->attempt.name = connection->name;
}

static bool has_room(const struct tenant *tenant, struct verdict *verdict)
{
    if (tenant->connection_count >= tenant->limits.connections)
        return verdict_set(verdict, CAUSE_LIMIT,
                           "the sandbox has %" PRIu64
                           " connections open, the limit of egress.max_connections or "
                           "hutch.egress_connections",
                           tenant->limits.connections);
    return share_has_room(tenant->connection_count, connections_of_all, capacity(tenant->egress)) ||
           verdict_set(verdict, CAUSE_LIMIT,
                       "the server has too many connections open: close some, or try later");
}

void connection_accept(struct tenant *tenant)
{
    _auto_close_ int fd = accept4(tenant->capture.fds[CAPTURE_TCP], NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;

    _auto_free_ struct connection *connection = xcalloc(1, sizeof *connection);
    connection->tenant = tenant;
    note_destination(connection, fd);
    if (!has_room(tenant, &connection->verdict)) {
        report_decision(tenant, "tcp", &connection->attempt, &connection->verdict);
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
        return;
    }

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    connection->guest.socket = socket_new(take_fd(&fd));
    connection->guest.stream = &connection->guest.socket->stream;
    list_append(&tenant_ref(tenant)->connections, &connection->link);
    tenant->connection_count++;
    connections_of_all++;
    fiber_spawn_in(&tenant->fibers, serve, take_pointer(&connection));
}
