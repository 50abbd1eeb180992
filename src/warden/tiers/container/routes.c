/*
 * Every address is made local, so a connection to any of them ends in the container's own kernel tables.
 * Rules offer that route to TCP and DNS alone, so all else fails in the system call.
 */
#include "warden/tiers/container/network.h"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#define LOOPBACK_INDEX 1
#define BATCH_SIZE 2048

struct batch {
    _Alignas(struct nlmsghdr) char bytes[BATCH_SIZE];
    struct nlmsghdr *last;
};

static void *add_request(struct batch *batch, uint16_t type, uint16_t flags, size_t header_size)
{
    batch->last = mnl_nlmsg_put_header(batch->last ? mnl_nlmsg_get_payload_tail(batch->last) : batch->bytes);
    batch->last->nlmsg_type = type;
    batch->last->nlmsg_flags = NLM_F_REQUEST | flags;
    return mnl_nlmsg_put_extra_header(batch->last, header_size);
}

static void add_interface(struct batch *batch)
{
    struct ifinfomsg *link = add_request(batch, RTM_NEWLINK, 0, sizeof *link);
    *link = (struct ifinfomsg){.ifi_index = LOOPBACK_INDEX, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};

    /* With 127.0.0.1 alone, glibc takes IPv4 to be absent. */
    struct ifaddrmsg *address = add_request(batch, RTM_NEWADDR, NLM_F_CREATE, sizeof *address);
    *address = (struct ifaddrmsg){.ifa_family = AF_INET, .ifa_prefixlen = 32, .ifa_index = LOOPBACK_INDEX};
    mnl_attr_put_u32(batch->last, IFA_LOCAL, htonl(GUEST_OWN_ADDRESS));

    struct rtmsg *route = add_request(batch, RTM_NEWROUTE, NLM_F_CREATE, sizeof *route);
    *route = (struct rtmsg){.rtm_family = AF_INET,
                            .rtm_table = RT_TABLE_LOCAL,
                            .rtm_protocol = RTPROT_BOOT,
                            .rtm_scope = RT_SCOPE_HOST,
                            .rtm_type = RTN_LOCAL};
    mnl_attr_put_u32(batch->last, RTA_OIF, LOOPBACK_INDEX);
    mnl_attr_put_u32(batch->last, RTA_PREFSRC, htonl(GUEST_OWN_ADDRESS));
}

static void add_rule(struct batch *batch, uint16_t type, uint32_t priority, uint32_t network, uint8_t bits)
{
    struct fib_rule_hdr *rule =
        add_request(batch, type, type == RTM_NEWRULE ? NLM_F_CREATE : 0, sizeof *rule);

    *rule = (struct fib_rule_hdr){
        .family = AF_INET, .dst_len = bits, .table = RT_TABLE_LOCAL, .action = FR_ACT_TO_TBL};
    mnl_attr_put_u32(batch->last, FRA_PRIORITY, priority);
    if (bits > 0)
        mnl_attr_put_u32(batch->last, FRA_DST, htonl(network));
}

static void add_rules(struct batch *batch)
{
    const struct fib_rule_port_range dns = {DNS_PORT, DNS_PORT};

    add_rule(batch, RTM_NEWRULE, 1, IN_LOOPBACKNET << IN_CLASSA_NSHIFT, 8);
    add_rule(batch, RTM_NEWRULE, 2, GUEST_OWN_ADDRESS, 32);
    add_rule(batch, RTM_NEWRULE, 3, 0, 0);
    mnl_attr_put_u8(batch->last, FRA_IP_PROTO, IPPROTO_TCP);
    add_rule(batch, RTM_NEWRULE, 4, 0, 0);
    mnl_attr_put_u8(batch->last, FRA_IP_PROTO, IPPROTO_UDP);
    mnl_attr_put(batch->last, FRA_DPORT_RANGE, sizeof dns, &dns);
    add_rule(batch, RTM_DELRULE, 0, 0, 0);
}

int network_configure(struct error *err)
{
    _auto_close_ int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    struct batch batch = {0};

    add_interface(&batch);
    add_rules(&batch);
    if (fd < 0 ||
        send(fd, batch.bytes, (size_t)((char *)mnl_nlmsg_get_payload_tail(batch.last) - batch.bytes), 0) < 0)
        return error_errno(err, "set up the container's network");

    /* The kernel has done it all by now, and answers only what failed. */
    ssize_t n = recv(fd, batch.bytes, sizeof batch.bytes, MSG_DONTWAIT);
    if (n > 0 && mnl_cb_run(batch.bytes, (size_t)n, 0, 0, NULL, NULL) < 0)
        return error_errno(err, "set the container's routes (the kernel needs CONFIG_IP_MULTIPLE_TABLES)");
    return 0;
}
