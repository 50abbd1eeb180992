#include "base/address.h"

#include "base/memory.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>

bool host_is_numeric(const char *host)
{
    struct in6_addr ignored;

    return inet_pton(AF_INET, host, &ignored) == 1 || inet_pton(AF_INET6, host, &ignored) == 1;
}

static bool is_host_name(const char *host)
{
    size_t length = strlen(host);

    return length > 0 && strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789-._") == length &&
           host[0] != '.' && host[length - 1] != '.' && !strstr(host, "..");
}

bool address_parse(const char *text, struct address *ret)
{
    struct cursor rest = cursor_of_string(text), host;
    struct address address = {0};
    bool bracketed = cursor_accept(&rest, "[");
    uint64_t port = 0;

    if (!bracketed)
        host = cursor_take(&rest, strcspn(text, ":"));
    else if (!cursor_until(&rest, cursor_of_string("]"), &host))
        return false;
    if (rest.size > 0 &&
        (!cursor_accept(&rest, ":") || !text_to_u64(rest, &port) || port < 1 || port > 65535))
        return false;
    if (host.size >= sizeof address.host)
        return false;

    for (size_t i = 0; i < host.size; i++)
        address.host[i] = (char)tolower(host.data[i]);
    if (bracketed ? !host_is_numeric(address.host) : !is_host_name(address.host))
        return false;
    address.port = (uint16_t)port;
    *ret = address;
    return true;
}

bool address_parse_url(const char *text, struct address *ret)
{
    const char *secure = text_after_nocase(text, "https://");
    const char *rest = secure ? secure : text_after_nocase(text, "http://");

    if (!rest)
        return false;

    size_t length = strcspn(rest, "/");
    _auto_free_ char *authority = xmemdup(rest, length);
    if (strlen(rest) > length + 1 || !address_parse(authority, ret))
        return false;
    ret->tls = secure != NULL;
    return true;
}

const char *address_format(const struct address *address, char ret[AUTHORITY_SIZE])
{
    int length = snprintf(ret, AUTHORITY_SIZE, strchr(address->host, ':') ? "[%s]" : "%s", address->host);

    if (address->port)
        snprintf(ret + length, AUTHORITY_SIZE - (size_t)length, ":%u", address->port);
    return ret;
}

uint16_t address_port(const struct address *address)
{
    return address->port ? address->port : address->tls ? HTTPS_PORT : HTTP_PORT;
}
