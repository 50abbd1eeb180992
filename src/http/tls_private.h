#pragma once

#include "base/address.h"
#include "http/certificate.h"
#include "http/tls.h"

#include <openssl/ssl.h>

#define LEAVES_KEPT 256

struct leaf {
    X509 *certificate;
    int64_t made_at_ms;
    char host[HOST_SIZE];
};

struct tls_context {
    SSL_CTX *ssl;
    struct identity issuer; /* empty unless certificates are made per connection */
    EVP_PKEY *leaf_key;
    char host[HOST_SIZE];
    char domain[HOST_SIZE];
    struct leaf *leaves; /* of an authority */
    const char *roots_setting;
};

/* With the settings that all share. */
int tls_context_new(const SSL_METHOD *method, struct tls_context **ret, struct error *err);
/* Borrowed. NULL on failure. */
X509 *tls_context_leaf(struct tls_context *context, const char *host);
