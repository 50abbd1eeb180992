#include "egress/address_class.h"

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <string.h>

#define V4(a, b, c, d, bits)                                                                                 \
    {                                                                                                        \
        IP_V4(a, b, c, d), IP_V4_PREFIX_BITS + (bits)                                                        \
    }

struct network {
    struct ip first;
    unsigned bits;
};

static const struct network special[] = {
    V4(0, 0, 0, 0, 8),      V4(10, 0, 0, 0, 8),
    V4(100, 64, 0, 0, 10),                            /* carriers, Tailscale, Alibaba's metadata */
    V4(127, 0, 0, 0, 8),    V4(168, 63, 129, 16, 32), /* Azure's host */
    V4(169, 254, 0, 0, 16), V4(172, 16, 0, 0, 12),
    V4(192, 0, 0, 0, 24),   V4(192, 88, 99, 0, 24),
    V4(192, 168, 0, 0, 16), V4(198, 18, 0, 0, 15),
    V4(224, 0, 0, 0, 3),    {{{0x20, 0x01}}, 23}, /* Teredo, and others of the IETF's */
};
static const struct network global_unicast = {{{0x20}}, 3};

static int netlink_fd = -1;

static bool is_in(const struct ip *ip, const struct network *network)
{
    return ip_in_network(ip, &network->first, network->bits);
}

bool ip_is_special(const struct ip *ip)
{
    const struct ip plain = ip_unwrap(ip);

    for (size_t i = 0; i < ARRAY_SIZE(special); i++)
        if (is_in(&plain, &special[i]))
            return true;
    return !ip_is_v4(&plain) && !is_in(&plain, &global_unicast);
}

int own_addresses_open(struct error *err)
{
    netlink_fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
    return netlink_fd < 0 ? error_errno(err, "open a socket to ask about the host's addresses") : 0;
}

static int read_route_type(const struct nlmsghdr *reply, void *ret)
{
    if (mnl_nlmsg_get_payload_len(reply) >= sizeof(struct rtmsg))
        *(int *)ret = ((const struct rtmsg *)mnl_nlmsg_get_payload(reply))->rtm_type;
    return MNL_CB_STOP;
}

bool ip_is_own(const struct ip *ip)
{
    static uint32_t sequence;
    _Alignas(struct nlmsghdr) char bytes[4096];
    struct nlmsghdr *request = mnl_nlmsg_put_header(bytes);
    struct rtmsg *route = mnl_nlmsg_put_extra_header(request, sizeof *route);
    size_t size = ip_is_v4(ip) ? sizeof(struct in_addr) : sizeof ip->bytes;
    int type = RTN_LOCAL;

    request->nlmsg_type = RTM_GETROUTE;
    request->nlmsg_flags = NLM_F_REQUEST;
    request->nlmsg_seq = ++sequence;
    route->rtm_family = ip_is_v4(ip) ? AF_INET : AF_INET6;
    route->rtm_dst_len = (uint8_t)(size * 8);
    mnl_attr_put(request, RTA_DST, size, ip->bytes + sizeof ip->bytes - size);

    /* The kernel answers within the call. */
    ssize_t n =
        send(netlink_fd, bytes, request->nlmsg_len, 0) < 0 ? -1 : recv(netlink_fd, bytes, sizeof bytes, 0);
    if (n < 0)
        return true;
    /* A host behind a proxy may have no route there, and one without IPv6 no such routes at all. */
    if (mnl_cb_run(bytes, (size_t)n, sequence, 0, read_route_type, &type) < 0)
        return errno != ENETUNREACH && errno != EHOSTUNREACH && errno != EACCES && errno != EINVAL &&
               errno != EOPNOTSUPP;
    return type != RTN_UNICAST;
}
