/* The one place where egress connects to anything for a sandbox. */
#include "egress/connection.h"

#include "base/memory.h"
#include "base/text.h"
#include "egress/proxy.h"
#include "egress/resolver.h"

#define DIAL_MS 20000
#define ONE_OF_SEVERAL_MS 3000

/* Counts what is written to the socket below it. */
struct meter {
    struct stream stream;
    struct stream *below;
    struct connection *connection;
};

static struct meter *meter_of(struct stream *stream)
{
    return container_of(stream, struct meter, stream);
}

static ssize_t meter_read(struct stream *stream, void *to, size_t size)
{
    return stream_read(meter_of(stream)->below, to, size);
}

static int meter_write(struct stream *stream, const struct cursor *parts, size_t count)
{
    size_t size = 0;

    for (size_t i = 0; i < count; i++)
        size += parts[i].size;
    return connection_spend(meter_of(stream)->connection, size)
               ?: stream_write_parts(meter_of(stream)->below, parts, count);
}

static int meter_finish(struct stream *stream)
{
    return stream_finish(meter_of(stream)->below);
}

static void meter_free(struct stream *stream)
{
    stream_free(&meter_of(stream)->below);
    free(meter_of(stream));
}

static int connect_to(struct connection *connection, const struct ip *ip, uint16_t port)
{
    static const struct stream_operations operations = {meter_read, meter_write, meter_finish, meter_free};
    struct sockaddr_storage address;
    socklen_t size = ip_to_sockaddr(ip, port, &address);
    int r = connection->is_cut
                ? -ECANCELED
                : socket_connect_to((struct sockaddr *)&address, size, &connection->outer_socket);

    if (r < 0)
        return r;

    struct meter *meter = xmalloc(sizeof *meter);
    *meter = (struct meter){{&operations}, &connection->outer_socket->stream, connection};
    connection->outer = &meter->stream;
    connection->outer_is_bare = true;
    socket_keep_alive(connection->outer_socket->fd);
    return 0;
}

static int find_addresses(const struct attempt *attempt, bool is_optional, struct addresses *ret,
                          struct error *err)
{
    *ret = (struct addresses){.ips = {attempt->ip}, .count = attempt->name ? 0 : 1};
    return attempt->name ? resolver_find(attempt->name, is_optional, ret, err) : 0;
}

/* Whose choice an address is decides who must allow it. */
enum chooser {
    GUEST,
    CALLER,
    OPERATOR
};

static bool may_dial(struct connection *connection, enum chooser chooser, const struct attempt *attempt,
                     const struct ip *ip)
{
    if (chooser == OPERATOR)
        return true;
    if (chooser == CALLER) {
        enum cause cause = bounds_judge(&connection->tenant->egress->bounds, attempt, ip);

        return cause == CAUSE_NONE ||
               verdict_explain(&connection->verdict, connection->tenant, attempt, cause);
    }
    connection->resolved = *ip;
    connection->is_resolved = true;
    return connection_judge(connection, USE_SOME, NULL);
}

/* -EPERM means that the verdict says why. */
static int dial_directly(struct connection *connection, enum chooser chooser, const struct attempt *attempt,
                         struct error *err)
{
    struct addresses addresses;
    char number[IP_TEXT_SIZE];
    int r = find_addresses(attempt, false, &addresses, err), first_failure = 0;

    for (size_t i = 0; r == 0 && i < addresses.count; i++) {
        _auto_(fiber_restore_deadline) int64_t outer =
            fiber_limit_time(i + 1 < addresses.count ? ONE_OF_SEVERAL_MS : DIAL_MS);

        if (!may_dial(connection, chooser, attempt, &addresses.ips[i]))
            continue;

        int result = connect_to(connection, &addresses.ips[i], attempt->port);
        if (result == 0)
            return 0;
        first_failure = first_failure ?: result == -EPERM ? -EACCES : result;
    }
    if (r < 0 || first_failure == 0)
        return r ?: -EPERM;
    return error_system(err, first_failure, "connect to %s port %u", attempt_host(attempt, number),
                        attempt->port);
}

/* A proxy may dial any of a name's addresses. One that we cannot resolve is left to it. */
static int check_addresses(struct connection *connection, enum chooser chooser, const struct attempt *attempt)
{
    struct addresses addresses;
    struct error ignored;

    find_addresses(attempt, true, &addresses, &ignored);
    for (size_t i = 0; i < addresses.count; i++)
        if (!may_dial(connection, chooser, attempt, &addresses.ips[i]))
            return -EPERM;
    return 0;
}

static int tunnel_to(struct connection *connection, const struct proxy *proxy, const struct attempt *attempt,
                     struct error *err)
{
    struct address to = {.port = attempt->port};
    char number[IP_TEXT_SIZE];

    text_copy(to.host, sizeof to.host, attempt_host(attempt, number));
    return proxy_open_tunnel(proxy, &to, connection->outer, err);
}

static int start_tls(struct connection *connection, struct tls_context *roots, const char *host,
                     struct error *err)
{
    connection->outer_is_bare = false;
    return tls_connect(roots, host, &connection->outer, err);
}

static int reach(struct connection *connection, enum chooser chooser, const struct attempt *attempt,
                 struct error *err)
{
    const struct egress *egress = connection->tenant->egress;
    const struct proxy *proxy = &egress->handover->config.egress.upstream_proxy;
    const struct attempt to_proxy = attempt_on(&proxy->address, USE_FULL);
    int r;

    if (!egress_uses_proxy_for(egress, attempt))
        return dial_directly(connection, chooser, attempt, err);
    if ((r = check_addresses(connection, chooser, attempt)) < 0)
        return r;
    if ((r = dial_directly(connection, OPERATOR, &to_proxy, err)) < 0 ||
        (proxy->address.tls && (r = start_tls(connection, egress->roots, proxy->address.host, err)) < 0)) {
        error_prepend(err, "egress.upstream_proxy");
        return r;
    }
    /* Most proxies refuse a CONNECT to this port. A pull's requests are not ours to rewrite. */
    connection->outer_is_to_proxy = !proxy->is_socks && chooser == GUEST && attempt->port == HTTP_PORT &&
                                    connection->tenant->policy.role != ROLE_PULL;
    return connection->outer_is_to_proxy ? 0 : tunnel_to(connection, proxy, attempt, err);
}

static int reach_through_own_proxy(struct connection *connection, struct error *err)
{
    const struct tenant *tenant = connection->tenant;
    const struct own_proxy *own = &tenant->policy.proxy;
    struct proxy proxy = {.address = own->address, .is_socks = true};
    const struct attempt to_proxy = attempt_on(&proxy.address, USE_FULL);
    _auto_free_ char *server_name =
        xstrdup(own->server_name && *own->server_name ? own->server_name : own->address.host);
    enum cause cause = bounds_judge(&tenant->egress->bounds, &to_proxy, NULL);
    int r;

    text_copy(proxy.user, sizeof proxy.user, own->user ?: "");
    text_copy(proxy.password, sizeof proxy.password, buffer_text(&tenant->proxy_password));
    if (cause != CAUSE_NONE && !verdict_explain(&connection->verdict, tenant, &to_proxy, cause))
        return -EPERM;
    if ((r = check_addresses(connection, GUEST, &connection->attempt)) < 0 ||
        (r = reach(connection, CALLER, &to_proxy, err)) == -EPERM)
        return r;
    if (r == 0 && proxy.address.tls)
        r = start_tls(connection, tenant->proxy_roots ?: tenant->egress->roots, server_name, err);
    if (r < 0 || (r = tunnel_to(connection, &proxy, &connection->attempt, err)) < 0)
        error_prepend(err, "egressProxy");
    return r;
}

bool connection_dial(struct connection *connection)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(DIAL_MS);
    char number[IP_TEXT_SIZE];
    struct error err = {0};

    int r = *connection->tenant->policy.proxy.address.host
                ? reach_through_own_proxy(connection, &err)
                : reach(connection, GUEST, &connection->attempt, &err);
    if (r == 0 || (r == -EPERM && connection->verdict.cause != CAUSE_NONE))
        return r == 0;
    return verdict_set(&connection->verdict, CAUSE_UNREACHABLE, "%s is allowed, but cannot be reached: %s",
                       attempt_host(&connection->attempt, number), err.message);
}
