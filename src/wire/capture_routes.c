/*
 * Every address is made local, so a connection to any of them ends in the sandbox's own kernel tables.
 * Rules offer that route to TCP and DNS alone, so all else fails in the system call.
 */
#include "wire/capture.h"

#include <arpa/inet.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <string.h>

#define LOOPBACK_INDEX 1
#define INTERFACE_UP 1
#define BATCH_SIZE 2048

/* By hand, since the static agent of a microVM runs this too, and has no libmnl. */
struct batch {
    _Alignas(struct nlmsghdr) char bytes[BATCH_SIZE];
    size_t size;
    struct nlmsghdr *last;
};

static void *extend(struct batch *batch, size_t size)
{
    void *added = batch->bytes + batch->size;

    batch->size += NLMSG_ALIGN(size);
    batch->last->nlmsg_len += NLMSG_ALIGN(size);
    return added;
}

static void *add_request(struct batch *batch, uint16_t type, uint16_t flags, size_t header_size)
{
    batch->last = (struct nlmsghdr *)(batch->bytes + batch->size);
    *batch->last = (struct nlmsghdr){.nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags};
    extend(batch, sizeof *batch->last);
    return extend(batch, header_size);
}

static void add_attribute(struct batch *batch, uint16_t type, const void *value, size_t size)
{
    *(struct rtattr *)extend(batch, sizeof(struct rtattr)) =
        (struct rtattr){(uint16_t)RTA_LENGTH(size), type};
    memcpy(extend(batch, size), value, size);
}

static void add_number(struct batch *batch, uint16_t type, uint32_t value)
{
    add_attribute(batch, type, &value, sizeof value);
}

static void add_interface(struct batch *batch, uint8_t prefix_bits)
{
    struct ifinfomsg *link = add_request(batch, RTM_NEWLINK, 0, sizeof *link);
    *link = (struct ifinfomsg){
        .ifi_index = LOOPBACK_INDEX, .ifi_flags = INTERFACE_UP, .ifi_change = INTERFACE_UP};

    /* With 127.0.0.1 alone, glibc takes IPv4 to be absent. */
    struct ifaddrmsg *address = add_request(batch, RTM_NEWADDR, NLM_F_CREATE, sizeof *address);
    *address =
        (struct ifaddrmsg){.ifa_family = AF_INET, .ifa_prefixlen = prefix_bits, .ifa_index = LOOPBACK_INDEX};
    add_number(batch, IFA_LOCAL, htonl(GUEST_OWN_ADDRESS));
}

static void add_route(struct batch *batch)
{
    struct rtmsg *route = add_request(batch, RTM_NEWROUTE, NLM_F_CREATE, sizeof *route);
    *route = (struct rtmsg){.rtm_family = AF_INET,
                            .rtm_table = RT_TABLE_LOCAL,
                            .rtm_protocol = RTPROT_BOOT,
                            .rtm_scope = RT_SCOPE_HOST,
                            .rtm_type = RTN_LOCAL};
    add_number(batch, RTA_OIF, LOOPBACK_INDEX);
    add_number(batch, RTA_PREFSRC, htonl(GUEST_OWN_ADDRESS));
}

static void add_rule(struct batch *batch, uint16_t type, uint32_t priority, uint32_t network, uint8_t bits)
{
    struct fib_rule_hdr *rule =
        add_request(batch, type, type == RTM_NEWRULE ? NLM_F_CREATE : 0, sizeof *rule);

    *rule = (struct fib_rule_hdr){
        .family = AF_INET, .dst_len = bits, .table = RT_TABLE_LOCAL, .action = FR_ACT_TO_TBL};
    add_number(batch, FRA_PRIORITY, priority);
    if (bits > 0)
        add_number(batch, FRA_DST, htonl(network));
}

static void add_rules(struct batch *batch)
{
    const struct fib_rule_port_range dns = {DNS_PORT, DNS_PORT};

    add_rule(batch, RTM_NEWRULE, 1, IN_LOOPBACKNET << IN_CLASSA_NSHIFT, 8);
    add_rule(batch, RTM_NEWRULE, 2, GUEST_OWN_ADDRESS, 32);
    add_rule(batch, RTM_NEWRULE, 3, 0, 0);
    add_attribute(batch, FRA_IP_PROTO, &(uint8_t){IPPROTO_TCP}, 1);
    add_rule(batch, RTM_NEWRULE, 4, 0, 0);
    add_attribute(batch, FRA_IP_PROTO, &(uint8_t){IPPROTO_UDP}, 1);
    add_attribute(batch, FRA_DPORT_RANGE, &dns, sizeof dns);
    add_rule(batch, RTM_DELRULE, 0, 0, 0);
}

/* The kernel has done it all when the send returns, and answers only what failed. */
static int submit(struct batch *batch, struct error *err)
{
    _auto_close_ int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    struct {
        struct nlmsghdr header;
        struct nlmsgerr error;
    } answer;

    if (fd < 0 || send(fd, batch->bytes, batch->size, 0) < 0)
        return error_errno(err, "set up the sandbox's network");
    if (recv(fd, &answer, sizeof answer, MSG_DONTWAIT) > 0 && answer.error.error < 0)
        return error_system(err, answer.error.error,
                            "set the sandbox's routes (the kernel needs CONFIG_IP_MULTIPLE_TABLES)");
    return 0;
}

int capture_add_routes(struct error *err)
{
    struct batch batch = {0};

    add_interface(&batch, 32);
    add_route(&batch);
    add_rules(&batch);
    return submit(&batch, err);
}

int capture_claim_all_addresses(struct error *err)
{
    struct batch batch = {0};

    add_interface(&batch, 0);
    return submit(&batch, err);
}
