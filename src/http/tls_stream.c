/* OpenSSL works on memory only. A fiber never waits inside it, so one can read while another writes. */
#include "http/tls_private.h"

#include "base/fiber.h"
#include "base/memory.h"

#include <openssl/err.h>

#define RECEIVE_SIZE_MIN (16 * KIB)
#define TRANSFER_SIZE_MAX (256 * KIB)

struct tls_stream {
    struct stream stream;
    struct stream *below;
    SSL *ssl;
    const char *roots_setting;
    struct buffer received;
    struct cursor unread; /* of that */
    struct buffer unsent;
    bool flushing;
    struct waiters flushed;
};

static struct tls_stream *tls_of(struct stream *stream)
{
    return container_of(stream, struct tls_stream, stream);
}

/* OpenSSL's own memory BIO would copy and clear every byte once more. */
static int bio_read(BIO *bio, char *to, size_t size, size_t *ret_size)
{
    struct tls_stream *tls = BIO_get_data(bio);

    *ret_size = MIN_OF(size, tls->unread.size);
    cursor_copy(&tls->unread, to, *ret_size);
    BIO_clear_retry_flags(bio);
    if (*ret_size == 0)
        BIO_set_retry_read(bio);
    return *ret_size > 0;
}

static int bio_write(BIO *bio, const char *bytes, size_t size, size_t *ret_size)
{
    buffer_add(&((struct tls_stream *)BIO_get_data(bio))->unsent, bytes, size);
    *ret_size = size;
    return 1;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

static BIO *bio_new(struct tls_stream *tls)
{
    static BIO_METHOD *method;

    if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "hutch stream"))) {
        BIO_meth_set_read_ex(method, bio_read);
        BIO_meth_set_write_ex(method, bio_write);
        BIO_meth_set_ctrl(method, bio_control);
    }

    BIO *bio = method ? BIO_new(method) : NULL;
    if (!bio)
        abort();
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    return bio;
}

static int flush(struct tls_stream *tls)
{
    int r = 0;

    while (tls->flushing && r == 0)
        r = waiters_wait(&tls->flushed);
    if (r < 0)
        return r;

    tls->flushing = true;
    while (r == 0 && tls->unsent.size > 0) {
        /* A reader may add to `unsent` while we wait. */
        _auto_buffer_ struct buffer sending = tls->unsent;

        tls->unsent = (struct buffer){0};
        r = stream_write(tls->below, buffer_cursor(&sending));
    }
    tls->flushing = false;
    waiters_wake(&tls->flushed);
    return r;
}

/* Returns 1 once OpenSSL has more to work on, 0 at the end of the stream, or -errno. */
static int feed(struct tls_stream *tls, size_t wanted)
{
    size_t size = MAX_OF(RECEIVE_SIZE_MIN, MIN_OF(wanted, TRANSFER_SIZE_MAX));
    /* A writer that is flushing will send what is pending too, but a peer must not make that grow for ever.
     */
    int r = tls->flushing && tls->unsent.size < 2 * TRANSFER_SIZE_MAX ? 0 : flush(tls);

    if (r < 0)
        return r;
    if (tls->received.capacity > 2 * size)
        buffer_free(&tls->received);

    ssize_t n = stream_read(tls->below, buffer_reserve(&tls->received, size), size);
    tls->unread = cursor_of(tls->received.data, n > 0 ? (size_t)n : 0);
    return n > 0 ? 1 : (int)n;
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

        int r = feed(tls, size);
        if (r <= 0)
            return r;
    }
}

static int tls_write(struct stream *stream, const struct cursor *parts, size_t count)
{
    struct tls_stream *tls = tls_of(stream);

    for (size_t i = 0; i < count; i++) {
        for (struct cursor rest = parts[i]; rest.size > 0;) {
            struct cursor piece = cursor_take(&rest, TRANSFER_SIZE_MAX);

            buffer_reserve(&tls->unsent, piece.size + piece.size / 128 + 128);
            ERR_clear_error();
            if (SSL_write(tls->ssl, piece.data, (int)piece.size) <= 0)
                return -EPROTO;

            int r = tls->unsent.size >= TRANSFER_SIZE_MAX ? flush(tls) : 0;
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
    buffer_free(&tls->received);
    buffer_free(&tls->unsent);
    stream_free(&tls->below);
    free(tls);
}

static const struct stream_operations operations = {tls_read, tls_write, tls_finish, tls_free};

static struct tls_stream *wrap(struct tls_context *context, struct stream **stream)
{
    struct tls_stream *tls = xmalloc(sizeof *tls);
    BIO *bio = bio_new(tls);

    *tls = (struct tls_stream){.stream = {&operations}, .below = *stream, .ssl = SSL_new(context->ssl)};
    if (!tls->ssl)
        abort();
    SSL_set_bio(tls->ssl, bio, bio);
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
        r = feed(tls, 0);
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

bool tls_peer_is_verified(struct stream *stream)
{
    SSL *ssl = tls_of(stream)->ssl;

    return SSL_get0_peer_certificate(ssl) && SSL_get_verify_result(ssl) == X509_V_OK;
}

bool tls_lacks_closing_alert(struct stream *stream)
{
    return stream->operations == &operations &&
           !(SSL_get_shutdown(tls_of(stream)->ssl) & SSL_RECEIVED_SHUTDOWN);
}
