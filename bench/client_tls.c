#include "client_tls.h"

#include "http/certificate.h"

/* A system call for each record would slow both ends, and so flatter a proxy between them. */
#define SOCKET_BUFFER_SIZE (256 * KIB)

static SSL *tls_of(struct stream *stream)
{
    return ((struct client *)stream)->tls;
}

static ssize_t secure_read(struct stream *stream, void *to, size_t size)
{
    size_t count;

    if (SSL_read_ex(tls_of(stream), to, size, &count))
        return (ssize_t)count;
    return SSL_get_error(tls_of(stream), 0) == SSL_ERROR_ZERO_RETURN ? 0 : -EPROTO;
}

static int secure_write(struct stream *stream, const struct cursor *parts, size_t count)
{
    size_t written;

    for (size_t i = 0; i < count; i++)
        if (!SSL_write_ex(tls_of(stream), parts[i].data, parts[i].size, &written))
            return -EPROTO;
    return BIO_flush(SSL_get_wbio(tls_of(stream))) > 0 ? 0 : -EPROTO;
}

static const struct stream_operations secure = {.read = secure_read, .write = secure_write};

static bool attach_socket(SSL *tls, int fd)
{
    BIO *buffered = BIO_new(BIO_f_buffer()), *bare = BIO_new_socket(fd, BIO_NOCLOSE);

    if (!buffered || !bare || BIO_set_buffer_size(buffered, SOCKET_BUFFER_SIZE) <= 0) {
        BIO_free(buffered);
        BIO_free(bare);
        return false;
    }
    BIO_push(buffered, bare);
    SSL_set_bio(tls, buffered, buffered);
    return true;
}

int client_start_tls(struct client *client, SSL_CTX *context, const char *host, struct error *err)
{
    SSL *tls = client->tls = SSL_new(context);

    if (!tls || !attach_socket(tls, client->fd))
        return openssl_error(err, "set up TLS");
    client->stream.operations = &secure;
    if (!host)
        return SSL_accept(tls) > 0 ? 0 : openssl_error(err, "accept TLS");

    SSL_set_verify(tls, SSL_VERIFY_PEER, NULL);
    if (!SSL_set_tlsext_host_name(tls, host) || !SSL_set1_host(tls, host) || SSL_connect(tls) <= 0)
        return openssl_error(err, "connect with TLS");
    return 0;
}
