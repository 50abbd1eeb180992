/* An IP address of either family. IPv4 is held in its mapped form, so each address has one spelling. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#define IP_TEXT_SIZE INET6_ADDRSTRLEN
#define IP_BITS 128
#define IP_V4_PREFIX_BITS 96

struct ip {
    uint8_t bytes[16];
};

#define IP_V4(a, b, c, d)                                                                                    \
    {                                                                                                        \
        {                                                                                                    \
            [10] = 0xFF, 0xFF, a, b, c, d                                                                    \
        }                                                                                                    \
    }

/* Dotted decimal or IPv6, and none of the older forms. */
bool ip_parse(const char *text, struct ip *ret);
/* Returns `ret`. */
const char *ip_format(const struct ip *ip, char ret[IP_TEXT_SIZE]);

/* Both in host order. */
struct ip ip_from_v4(uint32_t address);
uint32_t ip_last_four(const struct ip *ip);

bool ip_is_v4(const struct ip *ip);
/* The IPv4 address that a NAT64 or 6to4 gateway would take it for, else itself. */
struct ip ip_unwrap(const struct ip *ip);
/* `bits` counts from the start of the IPv6 form. */
bool ip_in_network(const struct ip *ip, const struct ip *network, unsigned bits);

/* Returns the port. */
uint16_t ip_from_sockaddr(const struct sockaddr *address, struct ip *ret);
/* Returns the size. */
socklen_t ip_to_sockaddr(const struct ip *ip, uint16_t port, struct sockaddr_storage *ret);
