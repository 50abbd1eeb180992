#include "egress/proxy.h"

#include "base/base64.h"
#include "base/ip.h"
#include "base/list.h"
#include "http/reader.h"

#define SOCKS_VERSION 5
#define SOCKS_LOGIN_VERSION 1
#define SOCKS_CONNECT 1

enum socks_method {
    SOCKS_NO_LOGIN = 0,
    SOCKS_PASSWORD = 2
};

enum socks_address {
    SOCKS_IPV4 = 1,
    SOCKS_NAME = 3,
    SOCKS_IPV6 = 4
};

/* Gives a reader one byte at a time, so that it takes nothing beyond the head. */
struct trickle {
    struct stream stream;
    struct stream *below;
};

static int exchange(struct stream *stream, struct buffer *request, uint8_t *reply, size_t size,
                    struct error *err)
{
    int r = stream_write(stream, buffer_cursor(request)) ?: stream_read_exactly(stream, reply, size);

    buffer_wipe(request);
    return r < 0 ? error_system(err, r, "talk to the SOCKS5 proxy") : 0;
}

static void add_short_text(struct buffer *out, const char *text)
{
    buffer_add_u8(out, (uint8_t)strlen(text));
    buffer_add_text(out, text);
}

static int socks_log_in(const struct proxy *proxy, struct stream *stream, struct error *err)
{
    const uint8_t offer[] = {SOCKS_VERSION, *proxy->user ? 2 : 1, SOCKS_NO_LOGIN, SOCKS_PASSWORD};
    _auto_buffer_ struct buffer request = {0};
    uint8_t reply[2] = {0};

    buffer_add(&request, offer, 2u + offer[1]);
    if (exchange(stream, &request, reply, sizeof reply, err) < 0)
        return err->code;
    if (reply[0] != SOCKS_VERSION)
        return error_set(err, -EPROTO, "the proxy does not speak SOCKS5");
    if (reply[1] == SOCKS_NO_LOGIN)
        return 0;
    if (reply[1] != SOCKS_PASSWORD || !*proxy->user)
        return error_set(err, -EACCES, "the SOCKS5 proxy wants a user and a password");

    buffer_add_u8(&request, SOCKS_LOGIN_VERSION);
    add_short_text(&request, proxy->user);
    add_short_text(&request, proxy->password);
    if (exchange(stream, &request, reply, sizeof reply, err) < 0)
        return err->code;
    return reply[1] == 0 ? 0 : error_set(err, -EACCES, "the SOCKS5 proxy refused the user or the password");
}

static int socks_connect(const struct address *to, struct stream *stream, struct error *err)
{
    _auto_buffer_ struct buffer request = {0};
    uint8_t reply[UINT8_MAX + sizeof to->port] = {0};
    struct ip ip;

    buffer_add(&request, (uint8_t[]){SOCKS_VERSION, SOCKS_CONNECT, 0}, 3);
    if (!ip_parse(to->host, &ip)) {
        buffer_add_u8(&request, SOCKS_NAME);
        add_short_text(&request, to->host);
    } else {
        size_t size = ip_is_v4(&ip) ? sizeof(struct in_addr) : sizeof ip.bytes;

        buffer_add_u8(&request, ip_is_v4(&ip) ? SOCKS_IPV4 : SOCKS_IPV6);
        buffer_add(&request, ip.bytes + sizeof ip.bytes - size, size);
    }
    buffer_add_be16(&request, to->port);

    /* The version, the result, a zero, and the kind and first byte of an address that we do not need. */
    if (exchange(stream, &request, reply, 5, err) < 0)
        return err->code;
    if (reply[1] != 0)
        return error_set(err, -ECONNREFUSED, "the SOCKS5 proxy refused with code %u", reply[1]);

    size_t left = reply[3] == SOCKS_NAME   ? reply[4]
                  : reply[3] == SOCKS_IPV6 ? sizeof ip.bytes - 1
                                           : sizeof(struct in_addr) - 1;
    return exchange(stream, &request, reply, left + sizeof to->port, err);
}

void proxy_add_login(const struct proxy *proxy, struct buffer *fields, struct masker *masker)
{
    _auto_(buffer_wipe) struct buffer login = {0}, value = {0};

    if (!*proxy->user)
        return;
    buffer_printf(&login, "%s:%s", proxy->user, proxy->password);
    buffer_add_text(&value, "Basic ");
    base64_encode(&value, buffer_cursor(&login));
    http_add_field(fields, "Proxy-Authorization", buffer_text(&value));
    if (!masker)
        return;

    /* Without its padding, which a page may have escaped. */
    const char *encoded = buffer_text(&value) + strlen("Basic ");
    masker_add(masker, cursor_of(encoded, strcspn(encoded, "=")));
}

static ssize_t trickle_read(struct stream *stream, void *to, size_t size)
{
    return stream_read(container_of(stream, struct trickle, stream)->below, to, 1);
}

static int http_connect(const struct proxy *proxy, const struct address *to, struct stream *stream,
                        struct error *err)
{
    static const struct stream_operations operations = {.read = trickle_read};
    struct trickle trickle = {{&operations}, stream};
    _auto_(buffer_wipe) struct buffer request = {0}, login = {0};
    _auto_(http_reader_free) struct http_reader reader;
    _auto_(http_head_free) struct http_head reply = {0};
    char authority[AUTHORITY_SIZE];
    struct http_field field;

    http_reader_init(&reader, &trickle.stream, HTTP_RESPONSE);
    address_format(to, authority);
    buffer_printf(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", authority, authority);
    proxy_add_login(proxy, &login, NULL);
    for (struct cursor fields = buffer_cursor(&login); http_next_field(&fields, &field);)
        http_write_field(&request, field.name, field.value);
    buffer_add_text(&request, "\r\n");

    int r = stream_write(stream, buffer_cursor(&request));
    if (r < 0)
        return error_system(err, r, "talk to egress.upstream_proxy");
    if ((r = http_read_head(&reader, &reply, err)) < 0)
        error_prepend(err, "egress.upstream_proxy");
    else if (reply.status / 100 != 2)
        r = error_set(err, -ECONNREFUSED, "egress.upstream_proxy refused with status %d", reply.status);
    return r;
}

int proxy_open_tunnel(const struct proxy *proxy, const struct address *to, struct stream *stream,
                      struct error *err)
{
    if (!proxy->is_socks)
        return http_connect(proxy, to, stream, err);
    return socks_log_in(proxy, stream, err) ?: socks_connect(to, stream, err);
}
