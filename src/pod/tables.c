#include "pod/pod.h"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <string.h>

#define TABLE "hutch"
#define LOOPBACK_INDEX 1
#define NAT_PRIORITY (-100)
#define DIRECTION_REPLY 1
#define FIRST_NEIGHBOUR_MESSAGE 133

struct batch {
    _Alignas(struct nlmsghdr) char bytes[8192];
    struct nlmsghdr *last;
    const char *chain;
    struct nlattr *rule, *expression, *fields;
};

static void add_message(struct batch *batch, uint16_t type, uint16_t flags)
{
    batch->last = mnl_nlmsg_put_header(batch->last ? mnl_nlmsg_get_payload_tail(batch->last) : batch->bytes);
    batch->last->nlmsg_type = type;
    batch->last->nlmsg_flags = NLM_F_REQUEST | flags;
    *(struct nfgenmsg *)mnl_nlmsg_put_extra_header(batch->last, sizeof(struct nfgenmsg)) =
        (struct nfgenmsg){NFPROTO_INET, NFNETLINK_V0, htons(NFNL_SUBSYS_NFTABLES)};
}

/* The table's name is the first attribute of all three. */
static void add_object(struct batch *batch, enum nf_tables_msg_types type, uint16_t flags)
{
    add_message(batch, NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_CREATE | flags);
    mnl_attr_put_strz(batch->last, NFTA_TABLE_NAME, TABLE);
}

static void add_number(struct batch *batch, uint16_t type, uint32_t value)
{
    mnl_attr_put_u32(batch->last, type, htonl(value));
}

static void add_value(struct batch *batch, uint16_t type, const void *value, size_t size)
{
    struct nlattr *data = mnl_attr_nest_start(batch->last, type);

    mnl_attr_put(batch->last, NFTA_DATA_VALUE, size, value);
    mnl_attr_nest_end(batch->last, data);
}

static void add_chain(struct batch *batch, const char *type, int priority)
{
    add_object(batch, NFT_MSG_NEWCHAIN, 0);
    mnl_attr_put_strz(batch->last, NFTA_CHAIN_NAME, batch->chain = type);
    mnl_attr_put_strz(batch->last, NFTA_CHAIN_TYPE, type);

    struct nlattr *hook = mnl_attr_nest_start(batch->last, NFTA_CHAIN_HOOK);
    add_number(batch, NFTA_HOOK_HOOKNUM, NF_INET_LOCAL_OUT);
    add_number(batch, NFTA_HOOK_PRIORITY, (uint32_t)priority);
    mnl_attr_nest_end(batch->last, hook);
}

/* The first of a rule begins it. */
static void begin_expression(struct batch *batch, const char *name)
{
    if (!batch->rule) {
        add_object(batch, NFT_MSG_NEWRULE, NLM_F_APPEND);
        mnl_attr_put_strz(batch->last, NFTA_RULE_CHAIN, batch->chain);
        batch->rule = mnl_attr_nest_start(batch->last, NFTA_RULE_EXPRESSIONS);
    }
    batch->expression = mnl_attr_nest_start(batch->last, NFTA_LIST_ELEM);
    mnl_attr_put_strz(batch->last, NFTA_EXPR_NAME, name);
    batch->fields = mnl_attr_nest_start(batch->last, NFTA_EXPR_DATA);
}

static void end_expression(struct batch *batch)
{
    mnl_attr_nest_end(batch->last, batch->fields);
    mnl_attr_nest_end(batch->last, batch->expression);
}

static void end_rule(struct batch *batch)
{
    end_expression(batch);
    mnl_attr_nest_end(batch->last, take_pointer(&batch->rule));
}

/* Ends the expression that has loaded the register. */
static void compare(struct batch *batch, enum nft_cmp_ops how, const void *value, size_t size)
{
    end_expression(batch);
    begin_expression(batch, "cmp");
    add_number(batch, NFTA_CMP_SREG, NFT_REG_1);
    add_number(batch, NFTA_CMP_OP, how);
    add_value(batch, NFTA_CMP_DATA, value, size);
    end_expression(batch);
}

static void if_meta(struct batch *batch, enum nft_meta_keys key, const void *value, size_t size)
{
    begin_expression(batch, "meta");
    add_number(batch, NFTA_META_DREG, NFT_REG_1);
    add_number(batch, NFTA_META_KEY, key);
    compare(batch, NFT_CMP_EQ, value, size);
}

static void if_protocol(struct batch *batch, uint8_t family, uint8_t protocol)
{
    if_meta(batch, NFT_META_NFPROTO, &family, sizeof family);
    if_meta(batch, NFT_META_L4PROTO, &protocol, sizeof protocol);
}

static void if_header(struct batch *batch, enum nft_payload_bases base, uint32_t offset, enum nft_cmp_ops how,
                      const void *value, size_t size)
{
    begin_expression(batch, "payload");
    add_number(batch, NFTA_PAYLOAD_DREG, NFT_REG_1);
    add_number(batch, NFTA_PAYLOAD_BASE, base);
    add_number(batch, NFTA_PAYLOAD_OFFSET, offset);
    add_number(batch, NFTA_PAYLOAD_LEN, (uint32_t)size);
    compare(batch, how, value, size);
}

static void if_port(struct batch *batch, bool is_destination, uint16_t port)
{
    if_header(batch, NFT_PAYLOAD_TRANSPORT_HEADER, is_destination ? sizeof port : 0, NFT_CMP_EQ,
              &(uint16_t){htons(port)}, sizeof port);
}

static void if_reply(struct batch *batch)
{
    begin_expression(batch, "ct");
    add_number(batch, NFTA_CT_DREG, NFT_REG_1);
    add_number(batch, NFTA_CT_KEY, NFT_CT_DIRECTION);
    compare(batch, NFT_CMP_EQ, &(uint8_t){DIRECTION_REPLY}, 1);
}

static void then_accept(struct batch *batch)
{
    begin_expression(batch, "immediate");
    add_number(batch, NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);

    struct nlattr *data = mnl_attr_nest_start(batch->last, NFTA_IMMEDIATE_DATA);
    struct nlattr *verdict = mnl_attr_nest_start(batch->last, NFTA_DATA_VERDICT);
    add_number(batch, NFTA_VERDICT_CODE, NF_ACCEPT);
    mnl_attr_nest_end(batch->last, verdict);
    mnl_attr_nest_end(batch->last, data);
    end_rule(batch);
}

static void then_redirect(struct batch *batch)
{
    begin_expression(batch, "immediate");
    add_number(batch, NFTA_IMMEDIATE_DREG, NFT_REG_1);
    add_value(batch, NFTA_IMMEDIATE_DATA, &(uint16_t){htons(CAPTURE_PORT)}, sizeof(uint16_t));
    end_expression(batch);
    begin_expression(batch, "redir");
    add_number(batch, NFTA_REDIR_REG_PROTO_MIN, NFT_REG_1);
    end_rule(batch);
}

static void then_reject(struct batch *batch)
{
    begin_expression(batch, "reject");
    add_number(batch, NFTA_REJECT_TYPE, NFT_REJECT_ICMPX_UNREACH);
    mnl_attr_put_u8(batch->last, NFTA_REJECT_ICMP_CODE, NFT_REJECT_ICMPX_NO_ROUTE);
    end_rule(batch);
}

static void spare_loopback(struct batch *batch)
{
    if_meta(batch, NFT_META_OIF, &(uint32_t){LOOPBACK_INDEX}, sizeof(uint32_t));
    then_accept(batch);
}

static void add_capture(struct batch *batch)
{
    add_chain(batch, "nat", NAT_PRIORITY);
    spare_loopback(batch);
    if_protocol(batch, NFPROTO_IPV4, IPPROTO_TCP);
    then_redirect(batch);
    if_protocol(batch, NFPROTO_IPV4, IPPROTO_UDP);
    if_port(batch, true, DNS_PORT);
    then_redirect(batch);
}

static void add_fence(struct batch *batch)
{
    const uint32_t destination_offset = 16;

    add_chain(batch, "filter", 0);
    spare_loopback(batch);
    /* What has been redirected still names the interface that it was going to leave by. */
    if_meta(batch, NFT_META_NFPROTO, &(uint8_t){NFPROTO_IPV4}, 1);
    if_header(batch, NFT_PAYLOAD_NETWORK_HEADER, destination_offset, NFT_CMP_EQ,
              &(uint32_t){htonl(INADDR_LOOPBACK)}, sizeof(uint32_t));
    then_accept(batch);
    if_protocol(batch, NFPROTO_IPV4, IPPROTO_TCP);
    if_port(batch, false, PORTER_PORT);
    if_reply(batch);
    then_accept(batch);
    if_protocol(batch, NFPROTO_IPV6, IPPROTO_ICMPV6);
    if_header(batch, NFT_PAYLOAD_TRANSPORT_HEADER, 0, NFT_CMP_GTE, &(uint8_t){FIRST_NEIGHBOUR_MESSAGE}, 1);
    then_accept(batch);
    then_reject(batch);
}

/* The kernel has done all or nothing when the send returns, and answers only what failed. */
int tables_install(struct error *err)
{
    _auto_close_ int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    struct batch batch = {0};
    struct {
        struct nlmsghdr header;
        struct nlmsgerr error;
    } answer;

    add_message(&batch, NFNL_MSG_BATCH_BEGIN, 0);
    add_object(&batch, NFT_MSG_NEWTABLE, NLM_F_EXCL);
    add_capture(&batch);
    add_fence(&batch);
    add_message(&batch, NFNL_MSG_BATCH_END, 0);
    if (fd < 0 ||
        send(fd, batch.bytes, (size_t)((char *)mnl_nlmsg_get_payload_tail(batch.last) - batch.bytes), 0) < 0)
        return error_errno(err, "reach nftables");
    if (recv(fd, &answer, sizeof answer, MSG_DONTWAIT) > 0 && answer.error.error < 0)
        return error_system(err, answer.error.error, "capture the pod's traffic with nftables");
    return 0;
}
