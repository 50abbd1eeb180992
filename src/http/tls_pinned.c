#include "http/tls_pinned.h"

#include "base/text.h"
#include "http/tls_private.h"

#define KEY_BYTES (PINNED_KEY_SIZE / 2)

static bool describe_key(const EVP_PKEY *key, char ret[PINNED_KEY_SIZE])
{
    uint8_t bytes[KEY_BYTES];
    size_t size = sizeof bytes;

    if (!key || !EVP_PKEY_is_a(key, "ED25519") || !EVP_PKEY_get_raw_public_key(key, bytes, &size))
        return false;
    hex_format(cursor_of(bytes, size), ret);
    return true;
}

static EVP_PKEY *read_private_key(const char *text)
{
    uint8_t bytes[KEY_BYTES];
    size_t size = 0;
    EVP_PKEY *key = OPENSSL_hexstr2buf_ex(bytes, sizeof bytes, &size, text, '\0')
                        ? EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, bytes, size)
                        : NULL;

    explicit_bzero(bytes, sizeof bytes);
    return key;
}

int pinned_public_key(const char *private_key, char ret[PINNED_KEY_SIZE], struct error *err)
{
    _auto_(identity_free) struct identity self = {.key = read_private_key(private_key)};

    return describe_key(self.key, ret) ? 0 : openssl_error(err, "read a private key");
}

/* In the place of all checks of a chain. The handshake proves that the peer holds the key. */
static int check_peer(X509_STORE_CTX *store, void *expected)
{
    char shown[PINNED_KEY_SIZE];

    if (describe_key(X509_get0_pubkey(X509_STORE_CTX_get0_cert(store)), shown) && text_equal(shown, expected))
        return 1;
    X509_STORE_CTX_set_error(store, X509_V_ERR_CERT_REJECTED);
    return 0;
}

/* It only carries the key. */
static bool make_certificate(struct identity *self)
{
    X509 *made = self->certificate = X509_new();

    return made && X509_gmtime_adj(X509_getm_notBefore(made), 0) &&
           X509_gmtime_adj(X509_getm_notAfter(made), 0) && X509_set_pubkey(made, self->key) &&
           X509_sign(made, self->key, NULL) > 0;
}

int tls_context_for_pinned(const char *private_key, const char *peers_public_key, struct tls_context **ret,
                           struct error *err)
{
    _auto_(identity_free) struct identity self = {.key = read_private_key(private_key)};
    _auto_(tls_context_free) struct tls_context *context = NULL;

    if (tls_context_new(TLS_method(), &context, err) < 0)
        return err->code;

    SSL_CTX *ssl = context->ssl;
    if (!self.key || !make_certificate(&self) ||
        !SSL_CTX_use_cert_and_key(ssl, self.certificate, self.key, NULL, 1))
        return openssl_error(err, "set up TLS");
    text_copy(context->host, sizeof context->host, peers_public_key);
    context->roots_setting = "the key that was agreed on";
    SSL_CTX_set_min_proto_version(ssl, TLS1_3_VERSION);
    SSL_CTX_set_verify(ssl, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_set_cert_verify_callback(ssl, check_peer, context->host);
    *ret = take_pointer(&context);
    return 0;
}
