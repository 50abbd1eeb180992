#include "origin.h"

#include "base/text.h"
#include "client_tls.h"
#include "loopback.h"
#include "peer.h"

#include <sys/socket.h>

#define HTTP_PORT 80
#define HTTPS_PORT 443
#define WITH_HEAD_MAX KIB /* of the body, so that a small reply is one packet */

static int status_for(const struct http_head *head, uint64_t *ret_size)
{
    struct cursor target = buffer_cursor(&head->target);
    const char *host = http_header(head, "Host");

    if (!host || (text_equal(host, OPENED_NAME) && !http_header(head, RULE_HEADER)))
        return 403;
    return cursor_accept(&target, "/") && text_to_u64(target, ret_size) ? 200 : 404;
}

static void answer(struct client *peer)
{
    static const uint8_t zeros[WITH_HEAD_MAX];
    _auto_(http_head_free) struct http_head head = {0};
    _auto_buffer_ struct buffer reply = {0};
    struct error err;
    uint64_t size = 0;

    if (http_read_head(&peer->reader, &head, &err) < 0)
        return;

    int status = status_for(&head, &size);
    size_t with_head = MIN_OF(size, sizeof zeros);
    buffer_printf(&reply, "HTTP/1.1 %d \r\nContent-Length: %llu\r\nConnection: close\r\n\r\n", status,
                  (unsigned long long)size);
    buffer_add(&reply, zeros, with_head);
    if (stream_write(&peer->stream, buffer_cursor(&reply)) == 0 &&
        write_filler(&peer->stream, size - with_head) == 0 && peer->tls)
        SSL_shutdown(peer->tls);
}

/* One connection at a time: there is one client, and a thread for each would add to every sample. */
static void serve(int listener, const void *tls_context)
{
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0;) {
        _auto_client_ struct client peer = {.fd = -1};
        struct error err;

        client_adopt(&peer, fd, HTTP_REQUEST);
        if (!tls_context || client_start_tls(&peer, (SSL_CTX *)tls_context, NULL, &err) == 0)
            answer(&peer);
    }
}

static int serve_port(pid_t *ret, uint16_t port, SSL_CTX *tls_context, struct error *err)
{
    return peer_start(ret, peer_listen(SOCK_STREAM, ORIGIN_ADDRESS, &port, err), serve, tls_context, err);
}

int origin_start(struct origin *origin, const struct identity *authority, struct error *err)
{
    static const char *const names[] = {RELAYED_NAME, OPENED_NAME, NULL};
    _auto_(identity_free) struct identity leaf = {.key = key_generate()};
    _auto_ssl_context_ SSL_CTX *context = SSL_CTX_new(TLS_server_method());

    if (!context || !leaf.key || !(leaf.certificate = certificate_make_leaf(authority, leaf.key, names)) ||
        !SSL_CTX_use_cert_and_key(context, leaf.certificate, leaf.key, NULL, true))
        return openssl_error(err, "make the web server's certificate");
    if (serve_port(&origin->http, HTTP_PORT, NULL, err) < 0)
        return err->code;
    return serve_port(&origin->https, HTTPS_PORT, context, err);
}

void origin_stop(struct origin *origin)
{
    peer_stop(&origin->http);
    peer_stop(&origin->https);
}
