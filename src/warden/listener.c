#include "warden/listener.h"

#include "base/log.h"
#include "base/text.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>

#define BIND_TRIES 25

static int bind_to(const struct addrinfo *address)
{
    _auto_close_ int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0)
        return -errno;
    if (address->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    /* The api of a killed server holds the port for a moment longer. */
    for (int try = 0; bind(fd, address->ai_addr, address->ai_addrlen) < 0; try++) {
        if (errno != EADDRINUSE || try == BIND_TRIES)
            return -errno;
        usleep(20000);
    }
    return take_fd(&fd);
}

int listener_bind(const struct address *address, struct error *err)
{
    const char *host = text_equal(address->host, "localhost") ? "127.0.0.1" : address->host;
    char port[8], name[AUTHORITY_SIZE];
    struct addrinfo *found;

    address_format(address, name);
    snprintf(port, sizeof port, "%u", address->port);
    if (getaddrinfo(host, port, &(struct addrinfo){.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM},
                    &found) != 0)
        return error_set(err, -EINVAL,
                         "cannot listen on %s: give an IP address of this machine, or 0.0.0.0 for all", name);

    int fd = bind_to(found);
    freeaddrinfo(found);
    if (fd == -EADDRINUSE)
        return error_set(err, fd,
                         "cannot listen on %s: the address is already in use; choose another with --listen",
                         name);
    return fd < 0 ? error_system(err, fd, "listen on %s", name) : fd;
}

void listener_local_url(const struct config *config, char *ret_local_url, size_t size)
{
    struct address local = config->listen;
    char authority[AUTHORITY_SIZE];

    if (text_equal(local.host, "0.0.0.0") || text_equal(local.host, "::") ||
        text_equal(local.host, "localhost"))
        text_copy(local.host, sizeof local.host, "127.0.0.1");

    /* With an https address, only loopback may speak plain HTTP. */
    if (config->public_url.tls && !text_after(local.host, "127.") && !text_equal(local.host, "::1"))
        snprintf(ret_local_url, size, "https://%s", address_format(&config->public_url, authority));
    else
        snprintf(ret_local_url, size, "http://%s", address_format(&local, authority));
}

void listener_warn_if_plain(const struct config *config)
{
    if (!config->public_url.tls && !text_after(config->listen.host, "127.") &&
        !text_equal(config->listen.host, "::1") && !text_equal(config->listen.host, "localhost"))
        log_warn("other machines can send the API key in plain HTTP: set server.public_url to an https:// "
                 "address");
}
