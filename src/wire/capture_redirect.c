/* A nat table in the form that iptables gives to the kernel. */
#include "wire/capture.h"

#include "base/memory.h"

#include <net/if.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
/* After libc's, whose definitions these then leave out. */
#include <linux/netfilter/nf_nat.h>
#include <linux/netfilter/xt_tcpudp.h>
#include <linux/netfilter_ipv4/ip_tables.h>

#define HOOKS                                                                                                \
    (1 << NF_INET_PRE_ROUTING | 1 << NF_INET_LOCAL_IN | 1 << NF_INET_LOCAL_OUT | 1 << NF_INET_POST_ROUTING)

struct table {
    _Alignas(struct ipt_replace) char bytes[4 * KIB];
    struct ipt_replace *head;
    struct ipt_entry *last;
};

static void *extend(struct table *table, size_t size)
{
    void *added = table->bytes + sizeof *table->head + table->head->size;

    table->head->size += XT_ALIGN(size);
    return added;
}

static void add_rule(struct table *table, struct ipt_ip match)
{
    table->last = extend(table, sizeof *table->last);
    table->last->ip = match;
    table->last->target_offset = sizeof *table->last;
    table->head->num_entries++;
}

static void add_port_match(struct table *table, uint16_t port)
{
    const struct xt_udp ports = {.spts = {0, UINT16_MAX}, .dpts = {port, port}};
    struct xt_entry_match *match = extend(table, sizeof *match + sizeof ports);

    *match = (struct xt_entry_match){.u.user = {XT_ALIGN(sizeof *match + sizeof ports), "udp", 0}};
    memcpy(match->data, &ports, sizeof ports);
    table->last->target_offset += match->u.match_size;
}

static void add_target(struct table *table, const char *name, const void *data, size_t size)
{
    struct xt_entry_target *target = extend(table, sizeof *target + size);

    target->u.target_size = (uint16_t)XT_ALIGN(sizeof *target + size);
    memcpy(target->u.user.name, name, strlen(name));
    memcpy(target->data, data, size);
    table->last->next_offset = table->last->target_offset + target->u.target_size;
}

static void add_exception(struct table *table, uint32_t network, uint32_t mask)
{
    add_rule(table, (struct ipt_ip){.dst = {htonl(network)}, .dmsk = {htonl(mask)}});
    add_target(table, XT_STANDARD_TARGET, &(int){-NF_ACCEPT - 1}, sizeof(int));
}

static void add_redirection(struct table *table, uint16_t protocol)
{
    const struct nf_nat_ipv4_multi_range_compat range = {1,
                                                         {{.flags = NF_NAT_RANGE_PROTO_SPECIFIED,
                                                           .min = {htons(CAPTURE_PORT)},
                                                           .max = {htons(CAPTURE_PORT)}}}};

    add_rule(table, (struct ipt_ip){.proto = protocol});
    if (protocol == IPPROTO_UDP)
        add_port_match(table, DNS_PORT);
    add_target(table, "REDIRECT", &range, sizeof range);
}

static void fill(struct table *table, uint32_t own_address)
{
    const char end[XT_FUNCTION_MAXNAMELEN] = XT_ERROR_TARGET;

    for (int hook = 0; hook < NF_INET_NUMHOOKS; hook++) {
        if (!(HOOKS & 1 << hook))
            continue;
        table->head->hook_entry[hook] = table->head->size;
        if (hook == NF_INET_LOCAL_OUT) {
            add_exception(table, IN_LOOPBACKNET << IN_CLASSA_NSHIFT, IN_CLASSA_NET);
            add_exception(table, own_address, UINT32_MAX);
            add_redirection(table, IPPROTO_TCP);
            add_redirection(table, IPPROTO_UDP);
        }
        table->head->underflow[hook] = table->head->size;
        add_exception(table, 0, 0);
    }
    add_rule(table, (struct ipt_ip){0});
    add_target(table, XT_ERROR_TARGET, end, sizeof end);
}

int capture_redirect(uint32_t own_address, struct error *err)
{
    _auto_close_ int fd = socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW);
    struct ipt_getinfo old = {.name = "nat"};
    struct table table = {0};

    /* Linux insists on handing back the counters of the rules that are replaced. */
    getsockopt(fd, IPPROTO_IP, IPT_SO_GET_INFO, &old, &(socklen_t){sizeof old});
    _auto_free_ struct xt_counters *counters = xcalloc(old.num_entries + 1, sizeof *counters);

    table.head = (struct ipt_replace *)table.bytes;
    *table.head = (struct ipt_replace){
        .name = "nat", .valid_hooks = HOOKS, .num_counters = old.num_entries, .counters = counters};
    fill(&table, own_address);
    if (fd < 0 || setsockopt(fd, IPPROTO_IP, IPT_SO_SET_REPLACE, table.bytes,
                             sizeof *table.head + table.head->size) < 0)
        return error_errno(err, "capture the sandbox's traffic");
    return 0;
}
