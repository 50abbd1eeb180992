#include "http/tls_private.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#define LEAF_REUSE_MS (3600 * 1000LL)

void tls_context_free(struct tls_context **context)
{
    if (*context) {
        SSL_CTX_free((*context)->ssl);
        identity_free(&(*context)->issuer);
        EVP_PKEY_free((*context)->leaf_key);
        for (size_t i = 0; (*context)->leaves && i < LEAVES_KEPT; i++)
            X509_free((*context)->leaves[i].certificate);
        free((*context)->leaves);
        free(*context);
    }
    *context = NULL;
}

int tls_context_new(const SSL_METHOD *method, struct tls_context **ret, struct error *err)
{
    SSL_CTX *ssl = SSL_CTX_new(method);

    if (!ssl)
        return openssl_error(err, "set up TLS");
    SSL_CTX_set_min_proto_version(ssl, TLS1_2_VERSION);
    SSL_CTX_set_options(ssl, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
    /* A client that reads in a second thread, as Python's websockets does, may meet a ticket while it
     * writes its request, and lose the request. */
    SSL_CTX_set_num_tickets(ssl, 0);
    *ret = xcalloc(1, sizeof **ret);
    (*ret)->ssl = ssl;
    (*ret)->roots_setting = "SSL_CERT_FILE";
    return 0;
}

static int choose_protocol(SSL *ssl, const uint8_t **ret, uint8_t *ret_size, const uint8_t *offered,
                           unsigned size, void *argument)
{
    struct cursor list = cursor_of(offered, size), name;

    for (uint8_t length; cursor_u8(&list, &length) && cursor_slice(&list, length, &name);) {
        if (cursor_equals(name, "http/1.1")) {
            *ret = name.data;
            *ret_size = length;
            return SSL_TLSEXT_ERR_OK;
        }
    }
    return SSL_TLSEXT_ERR_NOACK;
}

static int add_chain(SSL_CTX *ssl, struct cursor pem, struct error *err)
{
    BIO *in = BIO_new_mem_buf(pem.data, (int)pem.size);
    bool ok = in != NULL;
    X509 *certificate;

    for (int i = 0; ok && (certificate = PEM_read_bio_X509(in, NULL, NULL, NULL)); i++) {
        ok = i == 0 || SSL_CTX_add1_chain_cert(ssl, certificate);
        X509_free(certificate);
    }
    BIO_free(in);
    if (!ok)
        return openssl_error(err, "use the certificate chain");
    ERR_clear_error();
    return 0;
}

static int use_certificate(SSL_CTX *ssl, struct cursor pem, struct error *err)
{
    _auto_(identity_free) struct identity leaf = {0};

    if (identity_read(pem, &leaf, err) < 0)
        return err->code;
    if (!SSL_CTX_use_cert_and_key(ssl, leaf.certificate, leaf.key, NULL, 1))
        return openssl_error(err, "use the certificate");
    SSL_CTX_set_alpn_select_cb(ssl, choose_protocol, NULL);
    return add_chain(ssl, pem, err);
}

int tls_context_for_certificate(struct cursor pem, struct tls_context **ret, struct error *err)
{
    _auto_(tls_context_free) struct tls_context *context = NULL;

    if (tls_context_new(TLS_server_method(), &context, err) < 0 ||
        use_certificate(context->ssl, pem, err) < 0)
        return err->code;
    *ret = take_pointer(&context);
    return 0;
}

int tls_context_for_peer(struct cursor pem, struct cursor roots, bool is_server, const char *peers_name,
                         struct tls_context **ret, struct error *err)
{
    _auto_(tls_context_free) struct tls_context *context = NULL;

    if (tls_context_new(is_server ? TLS_server_method() : TLS_client_method(), &context, err) < 0 ||
        use_certificate(context->ssl, pem, err) < 0)
        return err->code;

    SSL_CTX *ssl = context->ssl;
    if (certificates_read(roots, SSL_CTX_get_cert_store(ssl), NULL) == 0)
        return error_set(err, -EINVAL, "the CA's file holds no certificate in PEM form");
    if (!X509_VERIFY_PARAM_set1_host(SSL_CTX_get0_param(ssl), peers_name, 0) ||
        !SSL_CTX_set_ciphersuites(ssl, "TLS_AES_128_GCM_SHA256"))
        return openssl_error(err, "set up TLS");
    SSL_CTX_set_min_proto_version(ssl, TLS1_3_VERSION);
    SSL_CTX_set_verify(ssl, SSL_VERIFY_PEER, NULL);
    context->roots_setting = "ca.crt of cluster.credentials";
    *ret = take_pointer(&context);
    return 0;
}

static const char *name_to_certify(const struct tls_context *context, const char *asked,
                                   struct address *storage)
{
    if (!asked || !address_parse(asked, storage))
        return NULL;

    const char *parent = strchr(storage->host, '.');
    if (text_equal(storage->host, context->domain) || (parent && text_equal(parent + 1, context->domain)))
        return storage->host;
    return NULL;
}

static int certify_connection(SSL *ssl, void *argument)
{
    const struct tls_context *context = argument;
    struct address storage;
    const char *asked =
        name_to_certify(context, SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name), &storage);
    const char *hosts[] = {context->host, asked, NULL};
    X509 *leaf = certificate_make_leaf(&context->issuer, context->leaf_key, hosts);
    int ok = leaf && SSL_use_cert_and_key(ssl, leaf, context->leaf_key, NULL, 1) &&
             SSL_add1_chain_cert(ssl, context->issuer.certificate);

    X509_free(leaf);
    return ok;
}

static int signing_context_new(struct cursor pem, struct tls_context **ret, struct error *err)
{
    _auto_(tls_context_free) struct tls_context *context = NULL;
    int r;

    if ((r = tls_context_new(TLS_server_method(), &context, err)) < 0 ||
        (r = identity_read(pem, &context->issuer, err)) < 0)
        return r;
    context->leaf_key = key_generate();
    if (!context->leaf_key)
        return openssl_error(err, "make a TLS key");
    SSL_CTX_set_alpn_select_cb(context->ssl, choose_protocol, NULL);
    *ret = take_pointer(&context);
    return 0;
}

int tls_context_for_issuer(struct cursor pem, const char *host, const char *domain, struct tls_context **ret,
                           struct error *err)
{
    int r = signing_context_new(pem, ret, err);

    if (r < 0)
        return r;
    text_copy((*ret)->host, sizeof(*ret)->host, host);
    text_copy((*ret)->domain, sizeof(*ret)->domain, domain);
    SSL_CTX_set_cert_cb((*ret)->ssl, certify_connection, *ret);
    return 0;
}

int tls_context_for_authority(struct cursor pem, struct tls_context **ret, struct error *err)
{
    int r = signing_context_new(pem, ret, err);

    if (r < 0)
        return r;
    (*ret)->leaves = xcalloc(LEAVES_KEPT, sizeof(struct leaf));
    SSL_CTX_set_options((*ret)->ssl, SSL_OP_NO_TICKET);
    return 0;
}

X509 *tls_context_leaf(struct tls_context *context, const char *host)
{
    struct leaf *leaf = &context->leaves[text_hash(host) % LEAVES_KEPT];
    int64_t now_ms = clock_unix_ms();

    if (!leaf->certificate || !text_equal(leaf->host, host) ||
        llabs(now_ms - leaf->made_at_ms) > LEAF_REUSE_MS) {
        X509_free(leaf->certificate);
        leaf->certificate =
            certificate_make_leaf(&context->issuer, context->leaf_key, (const char *[]){host, NULL});
        leaf->made_at_ms = now_ms;
        text_copy(leaf->host, sizeof leaf->host, host);
    }
    return leaf->certificate;
}

int tls_context_for_roots(struct cursor pem, const char *setting, struct tls_context **ret, struct error *err)
{
    int r = tls_context_new(TLS_client_method(), ret, err);

    if (r < 0)
        return r;
    SSL_CTX_set_verify((*ret)->ssl, SSL_VERIFY_PEER, NULL);
    /* So that trusting a company's intermediate, or one server's own certificate, is enough. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param((*ret)->ssl), X509_V_FLAG_PARTIAL_CHAIN);
    certificates_read(pem, SSL_CTX_get_cert_store((*ret)->ssl), NULL);
    (*ret)->roots_setting = setting;
    return 0;
}

int tls_context_for_client(bool verify, struct tls_context **ret, struct error *err)
{
    _auto_(tls_context_free) struct tls_context *context = NULL;
    int r = tls_context_new(TLS_client_method(), &context, err);

    if (r < 0)
        return r;
    if (verify) {
        SSL_CTX_set_verify(context->ssl, SSL_VERIFY_PEER, NULL);
        if (!SSL_CTX_set_default_verify_paths(context->ssl))
            return openssl_error(err, "load the trusted certificates");
    }
    *ret = take_pointer(&context);
    return 0;
}
