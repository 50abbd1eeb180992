/* The local CA: a root that clients trust, an issuer bound to this server's names, and leaves. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <openssl/err.h>
#include <openssl/x509.h>

struct identity {
    X509 *certificate;
    EVP_PKEY *key;
};

void identity_free(struct identity *identity);
/* Takes the first certificate and the key from PEM text, and checks that they belong together. */
int identity_read(struct cursor pem, struct identity *ret, struct error *err);
/* As PEM; the key only if asked. */
int identity_write(const struct identity *identity, bool with_key, struct buffer *out, struct error *err);

/* Counts the certificates in PEM text. Each also goes into `store`, and as clean PEM into `out`, if given. */
size_t certificates_read(struct cursor pem, X509_STORE *store, struct buffer *out);

/* `role` becomes part of its name. */
int identity_make_root(const char *role, struct identity *ret, struct error *err);
/* `hosts` ends with NULL. The issuer can sign for them, the names under them, and loopback; for nothing else.
 */
int identity_make_issuer(const struct identity *root, const char *const *hosts, struct identity *ret,
                         struct error *err);
/* For `hosts`, which ends with NULL, and loopback. Returns NULL on failure. */
X509 *certificate_make_leaf(const struct identity *issuer, EVP_PKEY *key, const char *const *hosts);
EVP_PKEY *key_generate(void);

/* "cannot <action>: <OpenSSL's reason>". Returns -EPROTO. */
static inline int openssl_error(struct error *err, const char *action)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());

    ERR_clear_error();
    return error_set(err, -EPROTO, "cannot %s: %s", action, reason ? reason : "OpenSSL gave no reason");
}
