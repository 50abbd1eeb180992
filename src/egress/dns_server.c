#include "egress/dns_server.h"

#include "base/memory.h"
#include "base/text.h"
#include "egress/dns_message.h"
#include "egress/resolver.h"
#include "egress/tripwires.h"

#include <arpa/nameser.h>
#include <inttypes.h>

#define QUERIES_OF_ONE_MAX 128
#define QUERIES_OF_ALL_MAX 2000
#define STREAM_IDLE_MS 10000
#define TYPE_CAA 257

struct datagram {
    struct tenant *tenant;
    struct sockaddr_in sender;
    struct in_addr asked; /* the server that it was meant for */
    size_t size;
    uint8_t bytes[DNS_UDP_SIZE];
};

union packet_control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(struct in_pktinfo))];
};

static size_t queries_of_all;

bool dns_is_within_rate(struct tenant *tenant, struct verdict *verdict)
{
    double rate = (double)tenant->limits.dns_rate;
    int64_t now_ms = clock_monotonic_ms();

    /* A lookup is two queries, so even the lowest rate lets that many through at once. */
    tenant->queries_left = MIN_OF(
        MAX_OF(rate, 2), tenant->queries_left + rate * (double)(now_ms - tenant->queries_left_at_ms) / 1000);
    tenant->queries_left_at_ms = now_ms;
    if (tenant->queries_left < 1)
        return verdict_set(verdict, CAUSE_LIMIT,
                           "the sandbox made more than %" PRIu64 " DNS queries a second, the limit of "
                           "egress.max_dns_rate or hutch.egress_dns_rate",
                           tenant->limits.dns_rate);
    tenant->queries_left--;
    return true;
}

static bool is_passed_on(uint16_t type)
{
    return type == ns_t_mx || type == ns_t_txt || type == ns_t_srv || type == ns_t_cname || type == ns_t_ns ||
           type == ns_t_soa || type == TYPE_CAA;
}

static bool is_reverse_lookup(const char *name)
{
    return text_equal(strrchr(name, '.') ?: "", ".arpa");
}

/* A name that is denied gets an address too, so that its connection can be told why. */
static void answer_address(struct tenant *tenant, const struct dns_query *query,
                           const struct attempt *attempt, struct verdict *verdict, struct buffer *out)
{
    struct addresses addresses;
    struct error err;

    if (verdict->cause == CAUSE_NONE && !tenant_uses_proxy_for(tenant, attempt) &&
        resolver_find(query->name, false, &addresses, &err) < 0) {
        verdict_set(verdict, CAUSE_UNREACHABLE, "%s", err.message);
        dns_reply_write(out, query, err.code == -ENOENT ? ns_r_nxdomain : ns_r_servfail, 0);
        return;
    }

    uint32_t address = stand_ins_assign(&tenant->stand_ins, query->name);
    dns_reply_write(out, query, address ? ns_r_noerror : ns_r_servfail, address);
}

static void pass_on(const struct dns_query *query, size_t size_max, struct verdict *verdict,
                    struct buffer *out)
{
    _auto_buffer_ struct buffer reply = {0};
    struct error err;

    if (verdict->cause != CAUSE_NONE) {
        dns_reply_write(out, query, ns_r_refused, 0);
    } else if (resolver_ask(query->name, query->type, &reply, &err) < 0) {
        verdict_set(verdict, CAUSE_UNREACHABLE, "%s", err.message);
        dns_reply_write(out, query, err.code == -ENOENT ? ns_r_nxdomain : ns_r_servfail, 0);
    } else if (!dns_reply_adopt(out, query, buffer_cursor(&reply), size_max)) {
        dns_reply_write_truncated(out, query);
    }
}

static bool answer(struct tenant *tenant, struct cursor message, size_t size_max, struct buffer *out)
{
    struct attempt attempt = {.name = OTHER_HOSTS, .use = USE_SOME};
    struct dns_query query;
    struct verdict verdict;

    if (!dns_query_parse(message, &query))
        return false;
    if (tenant->policy.role == ROLE_PULL) {
        dns_reply_write(out, &query, ns_r_refused, 0);
        return true;
    }
    if (!dns_is_within_rate(tenant, &verdict)) {
        dns_reply_write(out, &query, ns_r_refused, 0);
    } else if (!*query.name || is_reverse_lookup(query.name)) {
        attempt.name = *query.name ? query.name : OTHER_HOSTS;
        verdict_set(&verdict, CAUSE_UNSUPPORTED, "only host names are looked up");
        dns_reply_write(out, &query, query.is_ordinary ? ns_r_nxdomain : ns_r_formerr, 0);
    } else {
        attempt.name = query.name;
        tripwires_scan(tenant, NULL, &attempt, cursor_of_string(query.name));
        verdict_explain(&verdict, tenant, &attempt, tenant_judge(tenant, &attempt, NULL, false));
        if (query.type == ns_t_a)
            answer_address(tenant, &query, &attempt, &verdict, out);
        else if (is_passed_on(query.type))
            pass_on(&query, size_max, &verdict, out);
        else
            dns_reply_write(out, &query, ns_r_noerror, 0);
    }
    /* The connection that follows is what gets decided. */
    if (verdict.cause != CAUSE_UNAPPROVED || is_passed_on(query.type))
        report_decision(tenant, "dns", &attempt, &verdict);
    return true;
}

static void send_reply(struct datagram *datagram, const struct buffer *reply)
{
    const struct in_pktinfo source = {.ipi_spec_dst = datagram->asked};
    union packet_control control = {
        .header = {.cmsg_len = CMSG_LEN(sizeof source), .cmsg_level = IPPROTO_IP, .cmsg_type = IP_PKTINFO}};
    struct iovec vector = {reply->data, reply->size};

    memcpy(control.bytes + CMSG_LEN(0), &source, sizeof source);
    sendmsg(
        datagram->tenant->capture.fds[CAPTURE_DNS],
        &(struct msghdr){&datagram->sender, sizeof datagram->sender, &vector, 1, &control, sizeof control, 0},
        0);
}

static void serve_datagram(void *argument)
{
    _auto_free_ struct datagram *datagram = argument;
    _auto_(tenant_unref) struct tenant *tenant = datagram->tenant;
    _auto_buffer_ struct buffer reply = {0};

    if (answer(tenant, cursor_of(datagram->bytes, datagram->size), DNS_UDP_SIZE, &reply) && !tenant->is_gone)
        send_reply(datagram, &reply);
    tenant->query_count--;
    queries_of_all--;
}

void dns_take_datagram(struct tenant *tenant)
{
    _auto_free_ struct datagram *datagram = xcalloc(1, sizeof *datagram);
    struct iovec vector = {datagram->bytes, sizeof datagram->bytes};
    union packet_control control = {0};
    struct msghdr message = {&datagram->sender, sizeof datagram->sender, &vector, 1,
                             &control,          sizeof control,          0};
    struct in_pktinfo arrival;

    /* One that finds no room is lost, and its sender asks again. */
    ssize_t n = recvmsg(tenant->capture.fds[CAPTURE_DNS], &message, 0);
    if (n < 0 || control.header.cmsg_type != IP_PKTINFO || tenant->query_count >= QUERIES_OF_ONE_MAX ||
        !share_has_room(tenant->query_count, queries_of_all, QUERIES_OF_ALL_MAX))
        return;
    memcpy(&arrival, control.bytes + CMSG_LEN(0), sizeof arrival);
    datagram->asked = arrival.ipi_addr;
    datagram->size = (size_t)n;
    datagram->tenant = tenant_ref(tenant);
    tenant->query_count++;
    queries_of_all++;
    fiber_spawn_in(&tenant->fibers, serve_datagram, take_pointer(&datagram));
}

void dns_serve_stream(struct tenant *tenant, struct stream *stream)
{
    for (;;) {
        _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(STREAM_IDLE_MS);
        _auto_buffer_ struct buffer reply = {0};
        uint8_t query[2 * DNS_UDP_SIZE];
        uint16_t size;

        if (stream_read_exactly(stream, &size, sizeof size) < 0 || (size = be16toh(size)) > sizeof query ||
            stream_read_exactly(stream, query, size) < 0 ||
            !answer(tenant, cursor_of(query, size), UINT16_MAX, &reply))
            return;
        size = htobe16((uint16_t)reply.size);
        if (stream_write_parts(
                stream, (struct cursor[]){cursor_of(&size, sizeof size), buffer_cursor(&reply)}, 2) < 0)
            return;
    }
}
