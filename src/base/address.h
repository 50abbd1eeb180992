/* Host names, "HOST:PORT" and the base of a URL, as settings and variables give them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define HTTP_PORT 80
#define HTTPS_PORT 443
#define HOST_SIZE 256
#define AUTHORITY_SIZE (HOST_SIZE + 16)

struct address {
    char host[HOST_SIZE]; /* lower case; an IPv6 address has no brackets */
    uint16_t port;        /* 0 if none was given */
    bool tls;             /* the URL was https */
};

/* "HOST", "HOST:PORT" or "[IPV6]:PORT". */
bool address_parse(const char *text, struct address *ret);
/* "http://" or "https://", an address, and at most a closing slash. */
bool address_parse_url(const char *text, struct address *ret);
/* The inverse of address_parse(). Returns `ret`. */
const char *address_format(const struct address *address, char ret[AUTHORITY_SIZE]);
/* The port given, else the scheme's. */
uint16_t address_port(const struct address *address);
bool host_is_numeric(const char *host);
