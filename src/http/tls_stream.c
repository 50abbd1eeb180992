/* OpenSSL works on memory only. A fiber never waits inside it, so one can read while another writes. */
#include "http/tls_private.h"

#include "base/fiber.h"
#include "base/memory.h"

#include <openssl/err.h>

#define TRANSFER_SIZE (32 * KIB)

struct tls_stream {
    struct stream stream;
    struct stream *below;
    SSL *ssl;
    const char *roots_setting;
    bool flushing;
    struct waiters flushed;
};

static struct tls_stream *tls_of(struct stream *stream)
{
    return container_of(stream, struct tls_stream, stream);
}

static int flush(struct tls_stream *tls)
{
    _auto_free_ char *bytes = NULL;
    int r = 0;

    while (tls->flushing && r == 0)
        r = waiters_wait(&tls->flushed);
    if (r < 0 || !BIO_ctrl_pending(SSL_get_wbio(tls->ssl)))
        return r;

    tls->flushing = true;
    bytes = xmalloc(2 * TRANSFER_SIZE);
    for (int n; r == 0 && (n = BIO_read(SSL_get_wbio(tls->ssl), bytes, 2 * TRANSFER_SIZE)) > 0;)
        r = stream_write(tls->below, cursor_of(bytes, (size_t)n));
    tls->flushing = false;
    waiters_wake(&tls->flushed);
    return r;
}

/* Returns 1 once OpenSSL has more to work on, 0 at the end of the stream, or -errno. */
static int feed(struct tls_stream *tls)
{
    /* A writer that is flushing will send what is pending too. */
    int r = tls->flushing ? 0 : flush(tls);
    if (r < 0)
        return r;

    _auto_free_ char *bytes = xmalloc(TRANSFER_SIZE);
    ssize_t n = stream_read(tls->below, bytes, TRANSFER_SIZE);
    if (n <= 0)
        return (int)n;
    return BIO_write(SSL_get_rbio(tls->ssl), bytes, (int)n) == n ? 1 : -ENOMEM;
}

static ssize_t tls_read(struct stream *stream, void *to, size_t size)
{
    struct tls_stream *tls = tls_of(stream);

    for (;;) {
        size_t done = 0;

        ERR_clear_error();
        for (size_t n; done < size && SSL_read_ex(tls->ssl, (char *)to + done, size - done, &n);)
            done += n;
        if (done > 0)
            return (ssize_t)done;

        int problem = SSL_get_error(tls->ssl, 0);
        if (problem != SSL_ERROR_WANT_READ)
            return problem == SSL_ERROR_ZERO_RETURN ? 0 : -EPROTO;

        int r = feed(tls);
        if (r <= 0)
            return r;
    }
}

static int tls_write(struct stream *stream, const struct cursor *parts, size_t count)
{
    struct tls_stream *tls = tls_of(stream);

    for (size_t i = 0; i < count; i++) {
        for (struct cursor rest = parts[i]; rest.size > 0;) {
            struct cursor piece = cursor_take(&rest, TRANSFER_SIZE);

            ERR_clear_error();
            if (SSL_write(tls->ssl, piece.data, (int)piece.size) <= 0)
                return -EPROTO;

            int r = BIO_ctrl_pending(SSL_get_wbio(tls->ssl)) >= TRANSFER_SIZE ? flush(tls) : 0;
            if (r < 0)
                return r;
        }
    }
    return flush(tls);
}

static int tls_finish(struct stream *stream)
{
    struct tls_stream *tls = tls_of(stream);

    SSL_shutdown(tls->ssl);

    int r = flush(tls);
    return r < 0 ? r : stream_finish(tls->below);
}

static void tls_free(struct stream *stream)
{
    struct tls_stream *tls = tls_of(stream);

    SSL_free(tls->ssl);
    stream_free(&tls->below);
    free(tls);
}

static struct tls_stream *wrap(struct tls_context *context, struct stream **stream)
{
    static const struct stream_operations operations = {tls_read, tls_write, tls_finish, tls_free};
    struct tls_stream *tls = xmalloc(sizeof *tls);
    BIO *in = BIO_new(BIO_s_mem()), *out = BIO_new(BIO_s_mem());

    *tls = (struct tls_stream){.stream = {&operations}, .below = *stream, .ssl = SSL_new(context->ssl)};
    if (!tls->ssl || !in || !out)
        abort();
    SSL_set_bio(tls->ssl, in, out);
    tls->roots_setting = context->roots_setting;
    waiters_init(&tls->flushed);
    *stream = &tls->stream;
    return tls;
}

static int explain_handshake(struct tls_stream *tls, struct error *err)
{
    long verdict = SSL_get_verify_result(tls->ssl);

    if (verdict != X509_V_OK && SSL_get_verify_mode(tls->ssl) != SSL_VERIFY_NONE)
        return error_set(err, -EPROTO, "the server's certificate is not trusted (%s): name its CA in %s",
                         X509_verify_cert_error_string(verdict), tls->roots_setting);
    return openssl_error(err, "complete the TLS handshake");
}

static int shake_hands(struct tls_stream *tls, struct error *err)
{
    for (;;) {
        ERR_clear_error();

        int r = SSL_do_handshake(tls->ssl);
        if (r == 1)
            return (r = flush(tls)) < 0 ? error_system(err, r, "complete the TLS handshake") : 0;
        if (SSL_get_error(tls->ssl, r) != SSL_ERROR_WANT_READ) {
            r = explain_handshake(tls, err);
            flush(tls); /* the alert */
            return r;
        }
        r = feed(tls);
        if (r <= 0)
            return error_system(err, r < 0 ? r : -ECONNRESET, "complete the TLS handshake");
    }
}

int tls_accept(struct tls_context *context, struct stream **stream, struct error *err)
{
    struct tls_stream *tls = wrap(context, stream);

    SSL_set_accept_state(tls->ssl);
    return shake_hands(tls, err);
}

int tls_accept_as(struct tls_context *context, const char *host, struct stream **stream, struct error *err)
{
    struct tls_stream *tls = wrap(context, stream);
    X509 *leaf = tls_context_leaf(context, host);

    if (!leaf || !SSL_use_cert_and_key(tls->ssl, leaf, context->leaf_key, NULL, 1))
        return openssl_error(err, "make a certificate");
    SSL_set_accept_state(tls->ssl);
    return shake_hands(tls, err);
}

int tls_connect(struct tls_context *context, const char *host, struct stream **stream, struct error *err)
{
    struct tls_stream *tls = wrap(context, stream);
    bool named = host_is_numeric(host)
                     ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls->ssl), host)
                     : SSL_set_tlsext_host_name(tls->ssl, host) && SSL_set1_host(tls->ssl, host);

    if (!named)
        return openssl_error(err, "name the TLS server");
    SSL_set_connect_state(tls->ssl);
    return shake_hands(tls, err);
}
