#include "base/ip.h"

#include <arpa/inet.h>
#include <string.h>

#define V4_OFFSET (IP_V4_PREFIX_BITS / 8)

bool ip_parse(const char *text, struct ip *ret)
{
    struct ip ip = IP_V4(0, 0, 0, 0);

    if (inet_pton(AF_INET, text, ip.bytes + V4_OFFSET) != 1 && inet_pton(AF_INET6, text, ip.bytes) != 1)
        return false;
    *ret = ip;
    return true;
}

const char *ip_format(const struct ip *ip, char ret[IP_TEXT_SIZE])
{
    if (ip_is_v4(ip))
        inet_ntop(AF_INET, ip->bytes + V4_OFFSET, ret, IP_TEXT_SIZE);
    else
        inet_ntop(AF_INET6, ip->bytes, ret, IP_TEXT_SIZE);
    return ret;
}

struct ip ip_from_v4(uint32_t address)
{
    return (struct ip)IP_V4((uint8_t)(address >> 24), (uint8_t)(address >> 16), (uint8_t)(address >> 8),
                            (uint8_t)address);
}

uint32_t ip_last_four(const struct ip *ip)
{
    uint32_t address;

    memcpy(&address, ip->bytes + V4_OFFSET, sizeof address);
    return ntohl(address);
}

bool ip_is_v4(const struct ip *ip)
{
    return ip_in_network(ip, &(struct ip)IP_V4(0, 0, 0, 0), IP_V4_PREFIX_BITS);
}

bool ip_in_network(const struct ip *ip, const struct ip *network, unsigned bits)
{
    unsigned whole = bits / 8, rest = bits % 8;

    return memcmp(ip->bytes, network->bytes, whole) == 0 &&
           (rest == 0 || (ip->bytes[whole] ^ network->bytes[whole]) >> (8 - rest) == 0);
}

struct ip ip_unwrap(const struct ip *ip)
{
    static const struct ip nat64 = {{0x00, 0x64, 0xFF, 0x9B}}, six_to_four = {{0x20, 0x02}};

    if (ip_in_network(ip, &nat64, 96))
        return ip_from_v4(ip_last_four(ip));
    if (ip_in_network(ip, &six_to_four, 16))
        return (struct ip)IP_V4(ip->bytes[2], ip->bytes[3], ip->bytes[4], ip->bytes[5]);
    return *ip;
}

uint16_t ip_from_sockaddr(const struct sockaddr *address, struct ip *ret)
{
    const struct sockaddr_in *v4 = (const void *)address;
    const struct sockaddr_in6 *v6 = (const void *)address;

    if (address->sa_family == AF_INET) {
        *ret = ip_from_v4(ntohl(v4->sin_addr.s_addr));
        return ntohs(v4->sin_port);
    }
    memcpy(ret->bytes, &v6->sin6_addr, sizeof ret->bytes);
    return ntohs(v6->sin6_port);
}

socklen_t ip_to_sockaddr(const struct ip *ip, uint16_t port, struct sockaddr_storage *ret)
{
    struct sockaddr_in v4 = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(ip_last_four(ip))}};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    socklen_t size = ip_is_v4(ip) ? sizeof v4 : sizeof v6;

    memcpy(&v6.sin6_addr, ip->bytes, sizeof ip->bytes);
    memcpy(ret, ip_is_v4(ip) ? (void *)&v4 : &v6, size);
    return size;
}
