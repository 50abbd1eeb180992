/* A guest's DNS query, and the replies to it. c-ares reads replies only. */
#pragma once

#include "base/address.h"
#include "base/buffer.h"

#define DNS_UDP_SIZE 512

struct dns_query {
    uint16_t id;
    uint16_t flags;
    struct cursor question; /* as it came */
    char name[HOST_SIZE];   /* lower case; empty unless it is a valid host name */
    uint16_t type;
    bool is_ordinary; /* one question about the internet, by the standard operation */
};

/* False for what deserves no reply at all. */
bool dns_query_parse(struct cursor message, struct dns_query *ret);

/* `address` is in host order; 0 gives no record. */
void dns_reply_write(struct buffer *out, const struct dns_query *query, int code, uint32_t address);
/* Makes a resolver's reply to the same question ours. False if it does not fit in `size_max`, or is none. */
bool dns_reply_adopt(struct buffer *out, const struct dns_query *query, struct cursor reply, size_t size_max);
/* Asks the client to come again over TCP. */
void dns_reply_write_truncated(struct buffer *out, const struct dns_query *query);
